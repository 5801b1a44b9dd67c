#include "omnitrace/analysis/selection.h"

#include "bare/text.h"

#include "capture/operation.h"
#include "capture/replay.h"
#include "settings/config_text.h"

struct finding_ranges {
    struct omni_part *part;
    text_vec names;
};

static uint32_t process_of(const struct catalog *catalog, uint32_t track)
{
    uint32_t process = track_at(catalog, track)->kind == TRACK_PROCESS
                           ? track
                           : (uint32_t)track_at(catalog, track)->parent;
    return track_at(catalog, process)->kind == TRACK_PROCESS ? process : 0;
}

static void take_event(void *context, const struct event *event)
{
    struct finding_ranges *work = context;
    const struct catalog *catalog = &work->part->capture->catalog;
    struct operation range =
        event->kind == EVENT_OPERATION ? operation_read(event) : (struct operation){0};
    if (range.kind != OPERATION_RANGE)
        return;
    struct omni_span span = {.from_ns = range.start_ns,
                             .to_ns = range.start_ns + range.duration_ns};
    VEC_EACH (name, work->names) {
        if (!text_equal(text_trimmed(*name),
                        catalog_text(catalog, function_at(catalog, event->id)->name)))
            continue;
        VEC_PUSH(work->part->tracks[process_of(catalog, event->track)].selected, span);
        VEC_PUSH(work->part->tracks[0].selected, span);
    }
}

void omni_selection_find(struct omni_part *part, const char *names)
{
    struct finding_ranges work = {.part = part, .names = omni_split(names, ",")};
    capture_replay(part->capture, (struct event_sink){.take = take_event, .context = &work});
    text_vec_free(&work.names);
    // Each span then reaches as far as any that begins before it, so a search needs only one.
    for (uint32_t id = 0; id < track_count(&part->capture->catalog); id++) {
        omni_span_vec *spans = &part->tracks[id].selected;
        VEC_SORT(*spans, number_order);
        for (size_t i = 1; i < spans->count; i++)
            spans->items[i].to_ns = MAX(spans->items[i].to_ns, spans->items[i - 1].to_ns);
    }
}

bool omni_selection_holds(const struct omni_part *part, uint32_t track, uint64_t ns)
{
    const omni_span_vec *spans = &part->tracks[process_of(&part->capture->catalog, track)].selected;
    size_t begun = VEC_RANK(*spans, from_ns, ns);
    return begun && ns <= spans->items[begun - 1].to_ns;
}
