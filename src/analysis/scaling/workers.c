#include "analysis/scaling/workers.h"

// More threads than the workers overlap for moments, as one hands over to another.
#define LEAST_SHARE_OF_RUN_PERCENT 5
// Of its life. Even a starved worker does more.
#define LEAST_WORKED_PERCENT 2

bool track_is_worker(const struct wait_graph *graph, const struct graph_track *track)
{
    if (!track_has_spans(track) || track->item->kind != TRACK_THREAD)
        return false;
    // A pool's threads are often never joined, and a library's helpers often are.
    uint64_t worked_ns = track->is_background ? track->cpu_ns : track->work_ns;
    bool is_helper = track->item->tid != track->item->pid &&
                     100 * worked_ns < LEAST_WORKED_PERCENT * (track->end_ns - track->start_ns);
    return !is_helper &&
           (graph->tracks.items[track->process].item->ranks || !graph->profile->has_mpi);
}

static uint64_t declared_workers(const struct profile *profile)
{
    uint64_t ranks = 0, threads = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            ranks = MAX(ranks, track_at(part->catalog, id)->ranks);
        for (uint32_t id = 1; id < tally_count(part->catalog); id++)
            if (tally_at(part->catalog, id)->kind == TALLY_REGION)
                threads = MAX(threads, tally_at(part->catalog, id)->number + 1);
    }
    return ranks || threads > 1 ? MAX(ranks, 1) * MAX(threads, 1) : 0;
}

static uint64_t most_at_once(const struct wait_graph *graph)
{
    // Twice the time, and 1 more for a start: so an end comes before a start at the same moment.
    number_vec edges = {0}, ns_by_count = {0};
    VEC_EACH (track, graph->tracks) {
        for (uint32_t id = track->first_span; id < track->end_span && track_is_worker(graph, track);
             id++) {
            const struct span *span = &graph->spans.items[id];
            if (!span->mix || !span_ns(span))
                continue;
            VEC_PUSH(edges, 2 * span->start_ns + 1);
            VEC_PUSH(edges, 2 * span[1].start_ns);
        }
    }
    VEC_SORT(edges, number_order);
    size_t working = 0;
    for (size_t i = 0; i + 1 < edges.count; i++) {
        working = edges.items[i] % 2 ? working + 1 : working - 1;
        *VEC_REACH(ns_by_count, working) += edges.items[i + 1] / 2 - edges.items[i] / 2;
    }
    uint64_t count = ns_by_count.count, ns = 0;
    while (count > 1 && 100 * ns < LEAST_SHARE_OF_RUN_PERCENT * graph->length_ns)
        ns += ns_by_count.items[--count];
    VEC_FREE(edges);
    VEC_FREE(ns_by_count);
    return MAX(count, 1);
}

uint64_t workers_count(const struct wait_graph *graph)
{
    uint64_t declared = declared_workers(graph->profile);
    return declared ? declared : most_at_once(graph);
}
