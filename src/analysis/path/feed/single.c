// The graph of a run with one thread. Its path is all that the thread did, in whatever order, so it
// is made from the totals, and no event is read.
#include "analysis/path/feed/feed.h"

#include "analysis/summaries/wait_kinds.h"

static void add_time(struct feed *feed, struct activity activity, uint64_t ns)
{
    if (ns)
        VEC_PUSH(feed->graph->mix_parts,
                 {.activity = places_activity(&feed->places, activity), .share = (double)ns});
}

// Gives the time that it has added.
static uint64_t add_samples(struct feed *feed, uint32_t index)
{
    const struct graph_track *track = &feed->graph->tracks.items[index];
    uint64_t ns = 0;
    SCOPED(map_free) struct map kinds = wait_kinds_of_part(track->part);
    VEC_EACH (weight, track->part->totals.weights) {
        if (weight->track != track->id)
            continue;
        struct activity activity = {.track = index, .stack = weight->stack, .kind = WORK_CPU};
        add_time(feed, activity, weight->cpu_ns);
        activity.kind = WORK_BLOCKED;
        activity.wait_kind = (uint8_t)wait_kind_at(&kinds, track->part, weight);
        add_time(feed, activity, weight->blocked_ns);
        ns += weight->cpu_ns + weight->blocked_ns;
    }
    return ns;
}

// A call of a library counts for the user's function around it.
static uint64_t add_traced_calls(struct feed *feed, uint32_t index)
{
    const struct graph_track *track = &feed->graph->tracks.items[index];
    const struct profile_part *part = track->part;
    size_t count = part->totals.nodes.count;
    SCOPED_MEMORY uint64_t *inner_ns = NEW_ARRAY(uint64_t, count);
    uint64_t ns = 0;
    for (size_t id = count; id-- > 1;) {
        const struct node_total *node = part_node(part, id);
        if (node->track != track->id ||
            (node->parent && !function_names_work(feed->graph->profile, part, node->function))) {
            inner_ns[node->parent] += inner_ns[id];
            continue;
        }
        uint64_t own_ns = excess(node->total_ns, inner_ns[id]);
        add_time(feed, (struct activity){.track = index, .function = node->function}, own_ns);
        inner_ns[node->parent] += node->total_ns;
        ns += own_ns;
    }
    return ns;
}

void feed_single_thread(struct feed *feed, uint32_t index)
{
    struct wait_graph *graph = feed->graph;
    struct graph_track *track = &graph->tracks.items[index];
    uint32_t first = (uint32_t)graph->mix_parts.count;
    uint64_t life_ns = track->end_ns - track->start_ns,
             ns = part_is_sampled(track->part) ? add_samples(feed, index)
                                               : add_traced_calls(feed, index),
             ready_ns = MIN(excess(life_ns, ns), feed->tracks[index].most_ready_ns);
    add_time(feed, (struct activity){.track = index, .kind = WORK_READY}, ready_ns);
    add_time(feed, (struct activity){.track = index, .kind = WORK_UNEXPLAINED},
             excess(MAX(life_ns, 1), ns + ready_ns));
    for (size_t i = first; i < graph->mix_parts.count; i++)
        graph->mix_parts.items[i].share /= (double)MAX(ns, MAX(life_ns, 1));
    VEC_PUSH(graph->mixes, {.first = first, .count = (uint32_t)graph->mix_parts.count - first});
    uint32_t mix = (uint32_t)graph->mixes.count - 1;
    number_vec tags = feed_cut_spans(feed);
    VEC_FREE(tags);
    if (life_ns)
        graph->spans.items[track->end_span - 1].mix = mix;
    graph->last_track = index;
}
