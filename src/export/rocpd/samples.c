#include "export/rocpd/samples.h"

#include <inttypes.h>

#include "analysis/summaries/frames.h"
#include "base/json_writer.h"
#include "export/event_walk.h"

struct sampled_frame {
    uint32_t function; // 0 stands for being blocked
    uint64_t start_ns, stack_id;
};

// A frame is one region for as long as one sample after another has it.
struct sampled_thread {
    VEC(struct sampled_frame) open;
    uint64_t until_ns, row;
};

static const char *describe(struct rocpd_samples *samples, uint32_t id)
{
    const struct catalog *catalog = samples->writer->catalog;
    const struct function_item *function = function_at(catalog, id);
    char **description = VEC_REACH(samples->descriptions, id);
    size_t size;
    struct json_writer json = {.out =
                                   id && !*description ? open_memstream(description, &size) : NULL};
    if (json.out) {
        json_begin_object(&json, NULL);
        json_put_text(&json, "name", catalog_text(catalog, function->name));
        json_put_text(&json, "file",
                      catalog_text(catalog, function->file
                                                ? function->file
                                                : module_at(catalog, function->module)->path));
        json_end_object(&json);
        fclose(json.out);
    }
    return *description;
}

// As in AMD's databases, a sample with the same event tells such a region from a traced one.
static void close_frames(struct rocpd_samples *samples, uint32_t track, size_t depth)
{
    struct rocpd_writer *writer = samples->writer;
    const struct catalog *catalog = writer->catalog;
    struct sampled_thread *thread = &samples->sampled[track];
    while (thread->open.count > depth) {
        const struct sampled_frame *frame = &thread->open.items[--thread->open.count];
        if (!thread->row) {
            SCOPED_MEMORY char *name =
                text_format("Thread (S) %" PRIu64, track_at(catalog, track)->tid);
            thread->row = rocpd_track(writer, track, name);
        }
        uint64_t event = rocpd_add_event(
            writer,
            (struct rocpd_event){.category = "timer_sampling",
                                 .stack_id = frame->stack_id,
                                 .parent_stack_id = thread->open.count ? frame[-1].stack_id : 0,
                                 .call_stack = describe(samples, frame->function)});
        rocpd_add_region(writer, track,
                         frame->function
                             ? catalog_text(catalog, function_at(catalog, frame->function)->name)
                             : BLOCKED_FRAME_NAME,
                         frame->start_ns, thread->until_ns, event);
        rocpd_add_sample(writer, thread->row, frame->start_ns, event);
    }
}

static void take_sample(void *context, const struct event *event)
{
    struct rocpd_samples *samples = context;
    const struct catalog *catalog = samples->writer->catalog;
    struct sampled_thread *thread = &samples->sampled[event->track];
    uint64_t start_ns = MAX(MAX(excess(event->ns, event->value), thread->until_ns),
                            track_at(catalog, event->track)->start_ns),
             end_ns = event->ns;
    if (start_ns >= end_ns || !filter_cut(samples->writer->filter, &start_ns, &end_ns))
        return;
    frames_of_stack(catalog, event->id, &samples->functions);
    size_t kept = 0;
    VEC_EACH (frame, samples->functions)
        if (!samples->skips_inlined || !frame_at(catalog, *frame)->inlined_into)
            samples->functions.items[kept++] = (uint32_t)frame_at(catalog, *frame)->function;
    samples->functions.count = kept;
    if (event->kind == EVENT_BLOCKED)
        VEC_PUSH(samples->functions, 0);

    size_t shared = 0;
    while (sample_follows_on(event, thread->until_ns) &&
           shared < MIN(samples->functions.count, thread->open.count) &&
           thread->open.items[shared].function == samples->functions.items[shared])
        shared++;
    close_frames(samples, event->track, shared);
    for (size_t i = shared; i < samples->functions.count; i++)
        VEC_PUSH(thread->open, {.function = samples->functions.items[i],
                                .start_ns = start_ns,
                                .stack_id = ++samples->writer->last_stack_id});
    thread->until_ns = end_ns;
}

void rocpd_samples_begin(struct rocpd_samples *samples, struct rocpd_writer *writer)
{
    *samples = (struct rocpd_samples){
        .writer = writer,
        .sampled = NEW_ARRAY(struct sampled_thread, track_count(writer->catalog)),
        .order.sink = {.take = take_sample, .context = samples}};
}

void rocpd_samples_take(struct rocpd_samples *samples, const struct event *event)
{
    wait_order_take(&samples->order, event);
}

void rocpd_samples_end(struct rocpd_samples *samples)
{
    wait_order_end(&samples->order);
    for (uint32_t track = 0; track < track_count(samples->writer->catalog); track++) {
        close_frames(samples, track, 0);
        VEC_FREE(samples->sampled[track].open);
    }
    text_vec_free(&samples->descriptions);
    VEC_FREE(samples->functions);
    free(samples->sampled);
}
