#include "analysis/path/critical_path.h"

struct walk {
    const struct wait_graph *graph;
    struct critical_path *path;
    struct work_sum work;
    double *unexplained_ns; // by the activity of the wait
    uint32_t *spans;        // for each track, the first that the path has passed
    uint64_t ns;            // the path is known from here on
};

// Segments are added from the last to the first.
static void reach_back(struct walk *walk, uint32_t track, uint64_t from_ns)
{
    if (from_ns >= walk->ns)
        return;
    struct critical_path *path = walk->path;
    if (path->segments.count && VEC_LAST(path->segments).track == track &&
        !VEC_LAST(path->segments).wait)
        VEC_LAST(path->segments).from_ns = from_ns;
    else
        VEC_PUSH(path->segments, {.from_ns = from_ns, .to_ns = walk->ns, .track = track});
    if (!track && walk->graph->last_track && (!from_ns || walk->ns == path->length_ns))
        path->outside_ns += walk->ns - from_ns;
    else if (!track)
        path->unexplained_ns += walk->ns - from_ns;
    walk->ns = from_ns;
}

// A thread that the run does not wait for counts only while it is in another's way.
static void pass_holder(struct walk *walk, const struct graph_wait *wait, uint32_t number)
{
    struct critical_path *path = walk->path;
    if (path->segments.count && VEC_LAST(path->segments).track == wait->track)
        VEC_LAST(path->segments).wait = number;
    double waited_ns = walk->work.mix_ns.items[0];
    uint64_t from_ns = MAX(wait->start_ns, walk->graph->tracks.items[wait->waker].start_ns);
    work_sum_add(&walk->work, wait->waker, from_ns, walk->ns);
    path->unexplained_ns += (uint64_t)(walk->work.mix_ns.items[0] - waited_ns);
    reach_back(walk, wait->waker, from_ns);
}

// Gives the track on which the path goes on, or 0 at the start of one that nobody created.
static uint32_t walk_track(struct walk *walk, uint32_t track)
{
    const struct wait_graph *graph = walk->graph;
    uint32_t *at = &walk->spans[track];
    while (*at > graph->tracks.items[track].first_span) {
        const struct span *span = &graph->spans.items[--*at];
        const struct graph_wait *wait = &graph->waits.items[span->wait];
        uint64_t ns = excess(walk->ns, span->start_ns);
        if (span->mix || !ns) {
            walk->work.mix_ns.items[span->mix] += (double)ns;
            reach_back(walk, track, span->start_ns);
            continue;
        }
        if (!span_ns(span))
            continue;
        if (wait->lock && graph->tracks.items[wait->waker].is_background) {
            pass_holder(walk, wait, span->wait);
            continue;
        }
        // Each span is passed once, so waits in a circle lead back to an earlier time.
        if (wait->waker && walk->spans[wait->waker] > graph->tracks.items[wait->waker].first_span &&
            graph->spans.items[walk->spans[wait->waker]].start_ns >= walk->ns) {
            if (walk->path->segments.count && VEC_LAST(walk->path->segments).track == track)
                VEC_LAST(walk->path->segments).wait = span->wait;
            walk->spans[wait->waker] = MIN(walk->spans[wait->waker], wait->waker_span);
            return wait->waker;
        }
        if (wait->kind == WAIT_START)
            return 0;
        walk->unexplained_ns[wait->activity] += (double)ns;
        walk->path->unexplained_ns += ns;
        reach_back(walk, track, span->start_ns);
    }
    return 0;
}

// Without a creator, a track follows on the one that ended last before it, as in a script.
static uint32_t find_predecessor(struct walk *walk)
{
    const struct graph_track *tracks = walk->graph->tracks.items;
    uint32_t found = 0;
    for (uint32_t i = 1; i < walk->graph->tracks.count; i++)
        if (track_has_spans(&tracks[i]) && walk->spans[i] == tracks[i].end_span &&
            tracks[i].start_ns < tracks[i].end_ns && tracks[i].end_ns <= walk->ns &&
            (!found || tracks[i].end_ns > tracks[found].end_ns))
            found = i;
    reach_back(walk, 0, found ? tracks[found].end_ns : 0);
    return found;
}

static void path_free(void *cached)
{
    struct critical_path *path = cached;
    VEC_FREE(path->segments);
    VEC_FREE(path->activity_ns);
    VEC_FREE(path->unexplained_wait_ns);
    free(path);
}

const struct critical_path *profile_path(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_PATH))
        return profile_cached(profile, CACHED_PATH);
    const struct wait_graph *graph = profile_graph(profile);
    struct critical_path *path =
        profile_keep(profile, CACHED_PATH, NEW(struct critical_path), path_free);
    path->length_ns = graph->length_ns;
    VEC_REACH(path->unexplained_wait_ns, graph->activities.count - 1);
    SCOPED_MEMORY uint32_t *spans = NEW_ARRAY(uint32_t, graph->tracks.count);
    for (size_t i = 0; i < graph->tracks.count; i++)
        spans[i] = graph->tracks.items[i].end_span;
    struct walk walk = {.graph = graph,
                        .path = path,
                        .work = {.graph = graph},
                        .unexplained_ns = path->unexplained_wait_ns.items,
                        .spans = spans,
                        .ns = graph->length_ns};
    VEC_REACH(walk.work.mix_ns, graph->mixes.count - 1);
    uint32_t track = graph->last_track;
    reach_back(&walk, 0, track ? graph->tracks.items[track].end_ns : 0);
    while (track && walk.ns) {
        track = walk_track(&walk, track);
        track = track || !walk.ns ? track : find_predecessor(&walk);
    }
    for (size_t i = 0; i < path->segments.count / 2; i++) {
        struct path_segment *other = &path->segments.items[path->segments.count - 1 - i],
                            segment = *other;
        *other = path->segments.items[i];
        path->segments.items[i] = segment;
    }
    work_sum_finish(&walk.work);
    double unexplained_ns = 0;
    VEC_EACH (activity, graph->activities) {
        VEC_PUSH(path->activity_ns,
                 walk.work.activity_ns.items[activity - graph->activities.items]);
        unexplained_ns +=
            activity_is_unexplained(graph, activity) ? VEC_LAST(path->activity_ns) : 0;
    }
    path->unexplained_ns += (uint64_t)(unexplained_ns + 0.5);
    work_sum_free(&walk.work);
    return path;
}
