#include "analysis/status/state_stack.h"

#include "analysis/summaries/frames.h"
#include "bare/communication.h"
#include "bare/text.h"
#include <inttypes.h>

static struct shown_frame frame_shown(const struct catalog *catalog, uint32_t id)
{
    const struct frame_item *frame = frame_at(catalog, id);
    const struct function_item *item = function_at(catalog, frame->function);
    struct known_function function = {.name = catalog_text(catalog, function_bare_name(item)),
                                      .module = function_module_name(catalog, frame->function),
                                      .file = item->file ? catalog_text(catalog, item->file) : NULL,
                                      .kind = (enum function_kind)item->kind,
                                      .source = item->source ? catalog_text(catalog, item->source)
                                                             : NULL};
    function_classify(&function, catalog, item);
    return (struct shown_frame){
        .name = function.name,
        .module = function.module,
        .file = frame->file && frame->line ? catalog_text(catalog, frame->file) : NULL,
        .line = frame->line,
        .relevance = function.relevance};
}

// A library may export a function under either name.
static const char *name_in_mpi(const struct shown_frame *frame)
{
    return module_is_mpi(frame->module) ? mpi_plain_name(frame->name) : NULL;
}

static bool is_below_waits(const struct shown_frame *frame)
{
    static const char *const modules[] = {"libc.so", "libc-2.", "libpthread", "libgomp",
                                          "libomp",  "libiomp", "[vdso",      "linux-vdso"};
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (text_after(frame->module, modules[i]))
            return true;
    return false;
}

void state_frames(const struct snapshot *snapshot, const struct thread_state *thread,
                  shown_frame_vec *frames)
{
    id_vec ids = {0};
    frames_of_stack(snapshot->catalog, thread->stack, &ids);
    frames->count = 0;
    bool is_in_mpi = false;
    for (size_t i = 0; i < ids.count && !is_in_mpi; i++) {
        struct shown_frame frame = frame_shown(snapshot->catalog, ids.items[i]);
        if ((is_in_mpi = name_in_mpi(&frame)))
            frame.name = name_in_mpi(&frame);
        VEC_PUSH(*frames, frame);
    }
    VEC_FREE(ids);
    // Stubs, and the frames that stand for the kernel or for kymo.
    while (frames->count > 1 && VEC_LAST(*frames).relevance == RELEVANCE_NONE)
        frames->count--;
    size_t outside = frames->count;
    while (outside && is_below_waits(&frames->items[outside - 1]))
        outside--;
    // A thread of the runtime's own has no other frames.
    if (outside && outside < frames->count && frames_site(frames)->relevance > RELEVANCE_RUNTIME)
        frames->count = outside + 1;
    // A line inside the call would only split groups.
    if (frames->count && (is_in_mpi || outside < frames->count))
        VEC_LAST(*frames).file = NULL;
}

const struct shown_frame *frames_site(const shown_frame_vec *frames)
{
    const struct shown_frame *site = NULL;
    VEC_EACH (frame, *frames)
        if (!site || frame->relevance >= MIN(site->relevance, RELEVANCE_OWN))
            site = frame;
    return site;
}

char *frame_text(const struct shown_frame *frame)
{
    return frame->file ? text_format("%s (%s:%" PRIu64 ")", frame->name,
                                     text_base_name(frame->file), frame->line)
                       : text_copy(frame->name);
}
