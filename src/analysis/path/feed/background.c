// Finds the track on which the run ends, and those that it would not wait for.
#include "analysis/path/feed/relations.h"

// Unrelated work rarely ends this close to the moment at which it is asked for, unless it is told
// to.
#define STOPPING_PERCENT 2
// A helper listens for a quarter of its life or more. It is waited for a few times, such as at its
// start and its end, and for a tenth as long at most.
#define HELPER_LISTENING_PERCENT 25
#define HELPER_MOST_AWAITED 8
#define HELPER_AWAITED_PERCENT 10
// An exit takes this long to stop the process's other threads, or this part of its life if it has
// much memory to give back.
#define EXIT_NS (2 * NS_PER_MS)
#define EXIT_PERCENT 2

static void cut_loose(struct interval *wait)
{
    wait->waker = 0;
    wait->waker_ns = wait->start_ns;
}

// Whether it went on by itself until about the moment at which the wait for it began.
static bool was_told_to_stop(struct feed *feed, struct relations *relations, uint32_t waiter,
                             const struct interval *wait)
{
    const struct graph_track *track = &feed->graph->tracks.items[wait->waker];
    uint64_t slack_ns = life_ns(track) / 100 * STOPPING_PERCENT;
    if (track->item->kind != TRACK_THREAD || wait->waker_ns + slack_ns < track->end_ns ||
        wait->barrier || wait->is_call || relations[waiter].is_supervisor ||
        feed->graph->tracks.items[feed->tracks[wait->waker].creator].process !=
            feed->graph->tracks.items[waiter].process)
        return false;
    size_t sleeps = 0;
    const interval_vec *intervals = &feed->tracks[wait->waker].intervals;
    VEC_EACH (own, *intervals) {
        sleeps += is_quiet(own);
        if (is_real_wait(own) &&
            (own->waker != waiter ||
             !is_share(own->start_ns - track->start_ns, MOSTLY_PERCENT, life_ns(track))))
            return false;
    }
    if (sleeps >= LEAST_POLLS)
        slack_ns = MAX(slack_ns, life_ns(track) / (sleeps - 1));
    return excess(track->end_ns, wait->start_ns) <= slack_ns &&
           excess(wait->start_ns, track->end_ns) <= slack_ns;
}

// Workers that finish together look the same, but run what their peers run.
static void release_stopped_threads(struct feed *feed, struct relations *relations, uint32_t waiter)
{
    uint32_t peer = waiter;
    VEC_EACH (wait, feed->tracks[waiter].intervals) {
        if (wait->role != INTERVAL_WAIT || !wait->waker || is_lock(wait) || wait->is_inferred)
            continue;
        // Its other waits for that track show that it depends on it.
        if (wait->waker == peer || !was_told_to_stop(feed, relations, waiter, wait) ||
            hottest_function(feed, relations, wait->waker) ==
                hottest_function(feed, relations, peer) ||
            hottest_function(feed, relations, wait->waker) ==
                hottest_function(feed, relations, waiter)) {
            peer = wait->waker;
            continue;
        }
        feed->graph->tracks.items[wait->waker].is_background = true;
        cut_loose(wait);
    }
}

// A library's thread that lives as long as its process, and listens to the outside. It may as well
// sleep if nobody waits for it. A launcher's may also follow logs, or answer each of the children.
static bool is_helper(const struct feed *feed, const struct relations *relations, uint32_t index)
{
    const struct graph_track *track = &feed->graph->tracks.items[index];
    const struct relations *own = &relations[index];
    uint64_t busy_ns = part_is_sampled(track->part) ? feed->tracks[index].sampled_ns
                                                    : track->item->user_ns + track->item->system_ns,
             listening_ns = life_ns(track);
    bool serves_launcher = relations[track->process].is_launcher;
    if (track->item->kind != TRACK_THREAD || track_is_main(track) || !listening_ns ||
        index == feed->graph->last_track ||
        (own->awaited_count > HELPER_MOST_AWAITED && !serves_launcher) ||
        !is_share(listening_ns, MOSTLY_PERCENT,
                  excess(feed->graph->tracks.items[track->process].end_ns, track->start_ns)))
        return false;
    bool may_sleep = serves_launcher || (!own->is_joined && !own->awaited_count);
    VEC_EACH (interval, feed->tracks[index].intervals) {
        if (interval->kind == WAIT_STORAGE || (interval->kind == WAIT_SLEEP && !may_sleep))
            busy_ns += length_ns(interval);
        else if (!is_quiet(interval) && !(serves_launcher && interval->is_inferred))
            listening_ns -= length_ns(interval);
    }
    return !is_share(busy_ns, HOUSEKEEPING_PERCENT, listening_ns) &&
           is_share(listening_ns, HELPER_LISTENING_PERCENT, life_ns(track)) &&
           !is_share(own->awaited_ns, HELPER_AWAITED_PERCENT, listening_ns);
}

// The waits for them take as long as they took, wherever the helper then is.
static void release_helpers(struct feed *feed, const struct relations *relations)
{
    struct wait_graph *graph = feed->graph;
    SCOPED_MEMORY bool *helps = NEW_ARRAY(bool, graph->tracks.count);
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        graph->tracks.items[i].is_background |= helps[i] = is_helper(feed, relations, i);
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        VEC_EACH (wait, feed->tracks[i].intervals)
            if (helps[wait->waker] && wait->role == INTERVAL_WAIT && !wait->barrier &&
                !is_lock(wait))
                cut_loose(wait);
}

// A thread that never woke from its last wait has done nothing since that began.
static uint64_t last_active_ns(const struct feed *feed, uint32_t track)
{
    const interval_vec *own = &feed->tracks[track].intervals;
    return own->count && VEC_LAST(*own).is_unfinished ? VEC_LAST(*own).start_ns
                                                      : feed->graph->tracks.items[track].end_ns;
}

// For each process, when its main thread ended it. 0 if that left the others to finish.
static uint64_t *find_exits(const struct feed *feed)
{
    const struct wait_graph *graph = feed->graph;
    uint64_t *exits_ns = NEW_ARRAY(uint64_t, graph->tracks.count);
    VEC_EACH (track, graph->tracks)
        if (track->id && track_is_main(track))
            exits_ns[track->process] = track->end_ns;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        const struct graph_track *track = &graph->tracks.items[i];
        uint64_t slack_ns =
            MAX(EXIT_NS, life_ns(&graph->tracks.items[track->process]) / 100 * EXIT_PERCENT);
        if (track->id && track->item->kind >= TRACK_THREAD &&
            last_active_ns(feed, i) > exits_ns[track->process] + slack_ns)
            exits_ns[track->process] = 0;
    }
    return exits_ns;
}

static bool is_cut_off(const struct graph_track *track, const uint64_t *exits_ns)
{
    return !track_is_main(track) && track->item->kind == TRACK_THREAD && exits_ns[track->process] &&
           track->end_ns >= exits_ns[track->process];
}

static bool is_better_end(const struct feed *feed, uint32_t track, uint32_t other)
{
    const struct graph_track *a = &feed->graph->tracks.items[track],
                             *b = &feed->graph->tracks.items[other];
    const struct track_feed *fed = feed->tracks;
    if (!feed->is_open_ended && track_is_main(a) != track_is_main(b))
        return track_is_main(a);
    if (!feed->is_open_ended && a->end_ns != b->end_ns)
        return a->end_ns > b->end_ns;
    return fed[track].sampled_ns > fed[other].sampled_ns;
}

void choose_last_track(struct feed *feed)
{
    struct wait_graph *graph = feed->graph;
    SCOPED_MEMORY uint64_t *exits_ns = find_exits(feed);
    SCOPED_MEMORY uint64_t *ends_ns = NEW_ARRAY(uint64_t, graph->tracks.count);
    uint64_t end_ns = 0;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        const struct graph_track *track = &graph->tracks.items[i];
        if (feed_wants(feed, i))
            ends_ns[i] = is_cut_off(track, exits_ns) ? exits_ns[track->process] : track->end_ns;
        end_ns = MAX(end_ns, ends_ns[i]);
    }
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        if (feed_wants(feed, i) && life_ns(&graph->tracks.items[i]) &&
            ends_ns[i] + EXIT_NS >= end_ns &&
            (!graph->last_track || is_better_end(feed, i, graph->last_track)))
            graph->last_track = i;
    const interval_vec *last = &feed->tracks[graph->last_track].intervals;
    feed->is_open_ended |= last->count && VEC_LAST(*last).is_unfinished;
}

// They would have been cut off just as well in a shorter run.
static void mark_cut_off_tracks(struct feed *feed, struct relations *relations)
{
    const struct wait_graph *graph = feed->graph;
    SCOPED_MEMORY uint64_t *exits_ns = find_exits(feed);
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        struct graph_track *track = &feed->graph->tracks.items[i];
        bool ends_with_graph = feed->is_open_ended && track->end_ns + EXIT_NS >= graph->length_ns;
        track->is_background |=
            !relations[i].is_joined && (is_cut_off(track, exits_ns) || ends_with_graph);
    }
    feed->graph->tracks.items[graph->last_track].is_background = false;
}

void mark_background_tracks(struct feed *feed, struct relations *relations)
{
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
        release_stopped_threads(feed, relations, i);
    release_helpers(feed, relations);
    mark_cut_off_tracks(feed, relations);
}
