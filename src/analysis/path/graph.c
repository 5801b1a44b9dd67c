#include "analysis/path/graph.h"

#include "analysis/path/feed/feed.h"
#include "analysis/summaries/frames.h"

// A thread that is busy for less of its life than this is not one of those that share the work.
#define WORKER_PERCENT 1
// With fewer samples, an excerpt tells less about what threads did than the totals.
#define LEAST_EXCERPT_SAMPLES 10

// Shares of a mix. Being busy leaves out waiting for the outside, and for a timeout.
struct shares {
    double work, busy, cpu;
};

static void list_tracks(struct wait_graph *graph)
{
    VEC_EACH (part, graph->profile->parts) {
        uint32_t first = (uint32_t)graph->tracks.count;
        VEC_PUSH(graph->first_tracks, first);
        for (uint32_t id = 0; id < track_count(part->catalog); id++) {
            const struct track_item *item = track_at(part->catalog, id);
            VEC_PUSH(
                graph->tracks,
                {.part = part,
                 .item = item,
                 .id = id,
                 .process = first + (item->kind >= TRACK_THREAD ? (uint32_t)item->parent : id)});
        }
    }
}

static struct shares shares_of(const struct wait_graph *graph, const struct mix *mix)
{
    struct shares shares = {0};
    for (uint32_t i = mix->first; i < mix->first + mix->count; i++) {
        struct mix_part part = graph->mix_parts.items[i];
        const struct activity *activity = &graph->activities.items[part.activity];
        if (activity->summed_wait)
            continue;
        bool is_busy = activity->kind == WORK_CPU || activity->kind == WORK_DEVICE ||
                       activity->wait_kind == WAIT_SLEEP || activity->wait_kind == WAIT_STORAGE;
        shares.work = 1;
        shares.busy += is_busy ? part.share : 0;
        shares.cpu += activity->kind == WORK_CPU ? part.share : 0;
    }
    return shares;
}

static void sum_work_of_tracks(struct wait_graph *graph)
{
    SCOPED_MEMORY struct shares *shares = NEW_ARRAY(struct shares, graph->mixes.count);
    for (size_t i = 1; i < graph->mixes.count; i++)
        shares[i] = shares_of(graph, &graph->mixes.items[i]);
    bool has_ranks = false;
    VEC_EACH (track, graph->tracks)
        has_ranks |= track->item->ranks > 0;
    VEC_EACH (track, graph->tracks) {
        struct shares sum = {0};
        for (uint32_t i = track->first_span; i < track->end_span; i++) {
            const struct span *span = &graph->spans.items[i];
            double ns = span->wait ? 0 : (double)span_ns(span);
            sum.work += ns * shares[span->mix].work;
            sum.busy += ns * shares[span->mix].busy;
            sum.cpu += ns * shares[span->mix].cpu;
        }
        track->work_ns = (uint64_t)(sum.work + 0.5);
        track->cpu_ns = (uint64_t)(sum.cpu + 0.5);
        bool is_of_rank = graph->tracks.items[track->process].item->ranks;
        track->is_worker =
            track_has_spans(track) && is_of_rank == has_ranks &&
            ((is_of_rank && track_is_main(track)) ||
             100 * sum.busy > WORKER_PERCENT * (double)(track->end_ns - track->start_ns));
    }
}

static void read_tracks(struct feed *feed)
{
    const struct profile *profile = feed->graph->profile;
    VEC_EACH (part, profile->parts)
        feed->is_open_ended |= part->filter->to_ns < part->capture->end_ns ||
                               fact_value(part->catalog, FACT_ATTACHED) ||
                               part->totals.pauses.by_track.count;
    feed->graph->has_order = true;
    feed_events(feed);
    feed_mpi(feed);
    feed_close(feed);
    feed_link_devices(feed);
    feed_link_nccl(feed);
    feed_put_in_order(feed);
    feed_find_idle(feed);
    feed_find_holds(feed);
    number_vec tags = feed_cut_spans(feed);
    feed_find_queues(feed);
    feed_mix_spans(feed, &tags);
    VEC_FREE(tags);
}

// Pieces that stand only for themselves, such as a slow step, tell nothing about the gaps.
static double sampled_share(const struct excerpt *excerpt)
{
    uint64_t read_ns = 0, widened_ns = 0;
    VEC_EACH (piece, excerpt->pieces) {
        if (piece->stands_for_ns > piece->end_ns - piece->start_ns) {
            read_ns += piece->end_ns - piece->start_ns;
            widened_ns += piece->stands_for_ns;
        }
    }
    return widened_ns ? (double)read_ns / (double)widened_ns : 1;
}

// The waits of ranks are worth reading even without samples.
static bool excerpt_is_telling(const struct profile *profile, const struct excerpt *excerpt)
{
    uint64_t samples = 0;
    VEC_EACH (part, profile->parts)
        VEC_EACH (weight, part->totals.weights)
            samples += weight->samples;
    return excerpt_is_whole(excerpt) ||
           (!excerpt_is_empty(excerpt) &&
            (profile->has_mpi || samples < LEAST_EXCERPT_SAMPLES ||
             (double)samples * sampled_share(excerpt) >= LEAST_EXCERPT_SAMPLES));
}

static void build(struct wait_graph *graph)
{
    SCOPED_MEMORY struct track_feed *tracks = NEW_ARRAY(struct track_feed, graph->tracks.count);
    struct feed feed = {.graph = graph, .tracks = tracks, .places = {.graph = graph}};
    uint32_t wanted = 0, last = 0;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        wanted += feed_wants(&feed, i);
        last = feed_wants(&feed, i) ? i : last;
    }
    bool is_single = wanted == 1 && graph->tracks.items[last].item->kind == TRACK_THREAD;
    const struct excerpt *excerpt = profile_excerpt(graph->profile);
    bool has_events = wanted && !is_single && !profile_fact(graph->profile, FACT_SUMMARY_ONLY) &&
                      excerpt_is_telling(graph->profile, excerpt);
    stretches_init(&graph->stretches, graph->profile, has_events ? excerpt : NULL);
    graph->length_ns = graph->stretches.length_ns;
    if (is_single) {
        feed_close(&feed);
        feed_single_thread(&feed, last);
    } else if (has_events) {
        read_tracks(&feed);
    }
    for (size_t i = 0; i < graph->tracks.count; i++) {
        VEC_FREE(tracks[i].intervals);
        VEC_FREE(tracks[i].samples);
        VEC_FREE(tracks[i].sums);
    }
    places_free(&feed.places);
    map_free(&feed.summed_waits);
    sum_work_of_tracks(graph);
}

static void graph_free(void *cached)
{
    struct wait_graph *graph = cached;
    stretches_free(&graph->stretches);
    VEC_FREE(graph->tracks);
    VEC_FREE(graph->spans);
    VEC_FREE(graph->waits);
    VEC_FREE(graph->summed_waits);
    VEC_FREE(graph->activities);
    VEC_FREE(graph->mixes);
    VEC_FREE(graph->mix_parts);
    VEC_FREE(graph->first_tracks);
    free((void *)graph->profile);
    free(graph);
}

const struct wait_graph *profile_graph(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_GRAPH))
        return profile_cached(profile, CACHED_GRAPH);
    struct wait_graph *graph =
        profile_keep(profile, CACHED_GRAPH, NEW(struct wait_graph), graph_free);
    // Views pass on variants of the profile that do not last.
    graph->profile = memcpy(NEW(struct profile), profile, sizeof *profile);
    list_tracks(graph);
    VEC_ADD(graph->spans);
    VEC_ADD(graph->waits);
    VEC_ADD(graph->summed_waits);
    VEC_ADD(graph->activities);
    VEC_ADD(graph->mixes);
    build(graph);
    return graph;
}

uint32_t graph_span_at(const struct wait_graph *graph, uint32_t track, uint64_t ns)
{
    const struct graph_track *item = &graph->tracks.items[track];
    LIST(struct span)
    own = {.items = graph->spans.items + item->first_span,
           .count = item->end_span - item->first_span};
    return item->first_span + (uint32_t)excess(VEC_RANK(own, start_ns, ns), 1);
}

void work_sum_add(struct work_sum *sum, uint32_t track, uint64_t from_ns, uint64_t to_ns)
{
    const struct wait_graph *graph = sum->graph;
    VEC_REACH(sum->mix_ns, graph->mixes.count - 1);
    const struct span *end = &graph->spans.items[graph->tracks.items[track].end_span];
    for (const struct span *span = &graph->spans.items[graph_span_at(graph, track, from_ns)];
         span < end && span->start_ns < to_ns; span++)
        sum->mix_ns.items[span->mix] +=
            (double)excess(MIN(span[1].start_ns, to_ns), MAX(span->start_ns, from_ns));
}

void work_sum_finish(struct work_sum *sum)
{
    const struct wait_graph *graph = sum->graph;
    VEC_REACH(sum->activity_ns, graph->activities.count - 1);
    for (size_t i = 1; i < sum->mix_ns.count; i++) {
        const struct mix *mix = &graph->mixes.items[i];
        for (uint32_t j = mix->first; sum->mix_ns.items[i] > 0 && j < mix->first + mix->count; j++)
            sum->activity_ns.items[graph->mix_parts.items[j].activity] +=
                sum->mix_ns.items[i] * graph->mix_parts.items[j].share;
    }
    sum->mix_ns.count = 0;
}

void work_sum_free(struct work_sum *sum)
{
    VEC_FREE(sum->mix_ns);
    VEC_FREE(sum->activity_ns);
}

bool activity_is_unexplained(const struct wait_graph *graph, const struct activity *activity)
{
    return activity->kind == WORK_UNEXPLAINED ||
           (activity->kind == WORK_BLOCKED && activity->wait_kind == WAIT_UNKNOWN &&
            graph->has_order);
}

void activity_functions(const struct wait_graph *graph, const struct activity *activity,
                        id_vec *functions)
{
    const struct profile_part *part = graph->tracks.items[activity->track].part;
    frames_of_stack(part->catalog, activity->stack, functions);
    VEC_EACH (item, *functions)
        *item = part->functions[frame_at(part->catalog, *item)->function];
    if (activity->function)
        VEC_PUSH(*functions, part->functions[activity->function]);
}
