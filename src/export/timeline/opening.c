// Opens and closes a timeline.
#include "export/html/run_facts.h"
#include "export/timeline/heat_map.h"
#include "export/timeline/seek.h"
#include "export/timeline/tile.h"

static int rank_order(const void *left, const void *right)
{
    const struct timeline_rank *a = left, *b = right;
    return a->rank != b->rank
               ? ORDER_OF(a->rank, b->rank)
               : ORDER_OF(key_pair(a->part, a->thread), key_pair(b->part, b->thread));
}

static void list_ranks(struct timeline *timeline, const struct timeline_part *part)
{
    for (uint32_t id = 1; id < track_count(part->catalog); id++) {
        const struct track_item *track = track_at(part->catalog, id),
                                *process = track_at(part->catalog, track->parent);
        if (track->kind == TRACK_THREAD && process->ranks && track->tid == process->pid)
            VEC_PUSH(timeline->ranks, {.rank = process->rank,
                                       .part = part->index,
                                       .process = (uint32_t)track->parent,
                                       .thread = id});
    }
}

struct timeline *timeline_open(const struct run *run)
{
    struct timeline *timeline = NEW(struct timeline);
    *timeline = (struct timeline){.run = *run,
                                  .origin_ns = run_origin_ns(run),
                                  .length_ns = 1,
                                  .parts = NEW_ARRAY(struct timeline_part, run->count)};
    for (uint32_t i = 0; i < run->count; i++) {
        const struct capture *capture = &run->items[i];
        timeline->parts[i] = (struct timeline_part){
            .timeline = timeline, .capture = capture, .catalog = &capture->catalog, .index = i};
        timeline->length_ns =
            MAX(timeline->length_ns,
                to_timeline(part_clock_near(&timeline->parts[i], 0), capture->end_ns));
        list_ranks(timeline, &timeline->parts[i]);
    }
    VEC_SORT(timeline->ranks, rank_order);
    return timeline;
}

void timeline_close(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->run.count; i++) {
        struct timeline_part *part = &timeline->parts[i];
        segments_free(part->segments);
        summaries_free(part);
        VEC_FREE(part->function_states);
        VEC_FREE(part->stack_states);
    }
    heat_map_free(timeline->heat_map);
    VEC_FREE(timeline->ranks);
    free(timeline->parts);
    free(timeline);
}
