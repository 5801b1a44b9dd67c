// Puts each track's intervals in one row, and gives every track its creator.
#include "analysis/path/feed/feed.h"

// Of two that begin together, an empty one comes first. Of two alike, that with the later waker.
static int time_order(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return a->start_ns != b->start_ns   ? ORDER_OF(a->start_ns, b->start_ns)
           : a->end_ns != b->end_ns     ? ORDER_OF(a->end_ns, b->end_ns)
           : a->waker_ns != b->waker_ns ? ORDER_OF(b->waker_ns, a->waker_ns)
           : a->waker != b->waker       ? ORDER_OF(a->waker, b->waker)
                                        : ORDER_OF(a->stack, b->stack);
}

static int end_order(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return a->end_ns != b->end_ns ? ORDER_OF(a->end_ns, b->end_ns) : time_order(a, b);
}

static void sort_unless_sorted(interval_vec *intervals, int (*order)(const void *, const void *))
{
    for (size_t i = 1; i < intervals->count; i++) {
        if (order(&intervals->items[i - 1], &intervals->items[i]) > 0) {
            VEC_SORT(*intervals, order);
            return;
        }
    }
}

// The last to come to a barrier does not wait, so only matched calls have it among the members.
static void add_last_members(struct feed *feed)
{
    struct map present = {0};
    size_t count = feed->graph->tracks.count;
    for (uint32_t i = 1; i < count; i++)
        VEC_EACH (wait, feed->tracks[i].intervals)
            if (wait->role == INTERVAL_WAIT && wait->barrier && !wait->is_call &&
                wait->waker_ns <= wait->start_ns)
                map_put(&present, wait->barrier ^ hash_word(i), 1);
    for (uint32_t i = 1; i < count; i++) {
        VEC_EACH (wait, feed->tracks[i].intervals) {
            uint64_t key = wait->barrier ^ hash_word(wait->waker);
            if (wait->role != INTERVAL_WAIT || !wait->barrier || wait->is_call || !wait->waker ||
                map_get(&present, key))
                continue;
            map_put(&present, key, 1);
            VEC_PUSH(feed->tracks[wait->waker].intervals, {.start_ns = wait->waker_ns,
                                                           .end_ns = wait->waker_ns,
                                                           .waker_ns = wait->waker_ns,
                                                           .object = wait->object,
                                                           .barrier = wait->barrier,
                                                           .stack = wait->stack,
                                                           .role = INTERVAL_WAIT,
                                                           .kind = wait->kind});
        }
    }
    map_free(&present);
}

// Adds what is left of it between two times. Only a wait that was empty stays so.
static void add_clipped(interval_vec *row, struct interval interval, uint64_t from_ns,
                        uint64_t to_ns)
{
    bool was_empty = interval.start_ns == interval.end_ns && interval.role == INTERVAL_WAIT;
    if (row->count)
        from_ns = MAX(from_ns, VEC_LAST(*row).end_ns);
    interval.start_ns = MAX(interval.start_ns, from_ns);
    interval.end_ns = MIN(interval.end_ns, to_ns);
    if (interval.start_ns < interval.end_ns || (was_empty && interval.start_ns == interval.end_ns))
        VEC_PUSH(*row, interval);
}

// A call has no stack in older captures, but the waits inside it do.
static void merge_with_calls(interval_vec *row, interval_vec *calls, const interval_vec *others,
                             const struct graph_track *track)
{
    size_t next = 0;
    VEC_EACH (other, *others) {
        for (; next < calls->count && calls->items[next].start_ns <= other->start_ns; next++)
            add_clipped(row, calls->items[next], track->start_ns, track->end_ns);
        if (row->count && VEC_LAST(*row).is_call && !VEC_LAST(*row).stack &&
            other->end_ns <= VEC_LAST(*row).end_ns)
            VEC_LAST(*row).stack = other->stack;
        uint64_t until_ns = next < calls->count ? calls->items[next].start_ns : UINT64_MAX;
        add_clipped(row, *other, track->start_ns, MIN(until_ns, track->end_ns));
    }
    for (; next < calls->count; next++)
        add_clipped(row, calls->items[next], track->start_ns, track->end_ns);
}

// Each sum becomes one interval, or several, in the last free time before its end.
static void place_sums(interval_vec *row, const interval_vec *sums, const struct graph_track *track)
{
    interval_vec backwards = {0};
    size_t left = row->count;
    uint64_t until_ns = track->end_ns;
    for (size_t i = sums->count; i--;) {
        struct interval piece = sums->items[i];
        uint64_t earliest_ns = MAX(piece.start_ns, track->start_ns);
        until_ns = MIN(until_ns, piece.end_ns);
        for (uint64_t ns = piece.summed_ns; ns && until_ns > earliest_ns;) {
            if (left && row->items[left - 1].end_ns >= until_ns) {
                VEC_PUSH(backwards, row->items[--left]);
                until_ns = MIN(until_ns, VEC_LAST(backwards).start_ns);
                continue;
            }
            uint64_t free_from_ns = left ? row->items[left - 1].end_ns : track->start_ns;
            piece.end_ns = until_ns;
            piece.start_ns = until_ns = MAX(free_from_ns, excess(until_ns, ns));
            ns -= piece.end_ns - piece.start_ns;
            VEC_PUSH(backwards, piece);
        }
    }
    row->count = left;
    while (backwards.count)
        VEC_PUSH(*row, backwards.items[--backwards.count]);
    VEC_FREE(backwards);
}

static bool is_in_runtime(const struct graph_track *track, const struct profile *profile,
                          uint32_t stack)
{
    const struct catalog *catalog = track->part->catalog;
    uint64_t frame = location_at(catalog, stack_at(catalog, stack)->location)->frame;
    return function_is_runtime(
        &profile->functions.items[track->part->functions[frame_at(catalog, frame)->function]]);
}

// Spinning is no work.
static void drop_samples_in_waits(struct track_feed *fed, const struct graph_track *track,
                                  const struct wait_graph *graph)
{
    size_t kept = 0, next = 0, next_sum = 0;
    bool has_stacks = part_is_sampled(track->part);
    VEC_EACH (sample, fed->samples) {
        while (next < fed->intervals.count && fed->intervals.items[next].end_ns < sample->ns)
            next++;
        while (next_sum < fed->sums.count &&
               (fed->sums.items[next_sum].end_ns < sample->ns || !fed->sums.items[next_sum].spins))
            next_sum++;
        const struct interval *around =
            next < fed->intervals.count && fed->intervals.items[next].start_ns < sample->ns
                ? &fed->intervals.items[next]
                : NULL;
        if (around && (around->role == INTERVAL_WAIT || !has_stacks))
            continue;
        if (has_stacks && next_sum < fed->sums.count &&
            fed->sums.items[next_sum].start_ns < sample->ns &&
            is_in_runtime(track, graph->profile, sample->stack))
            continue;
        fed->samples.items[kept++] = *sample;
        fed->sampled_ns += (uint64_t)sample->cpu_ns << graph->stretches.level;
    }
    fed->samples.count = kept;
}

static void put_track_in_order(struct feed *feed, uint32_t index)
{
    struct track_feed *fed = &feed->tracks[index];
    const struct graph_track *track = &feed->graph->tracks.items[index];
    interval_vec calls = fed->intervals, others = {0}, sums = {0}, row = {0};
    calls.count = 0;
    VEC_EACH (interval, fed->intervals)
        VEC_PUSH(*(interval->is_spread ? &sums : interval->is_call ? &calls : &others), *interval);
    sort_unless_sorted(&calls, time_order);
    sort_unless_sorted(&others, time_order);
    sort_unless_sorted(&sums, end_order);
    if (fed->intervals.count)
        VEC_RESERVE(row, fed->intervals.count);
    merge_with_calls(&row, &calls, &others, track);
    place_sums(&row, &sums, track);
    VEC_EACH (sum, sums)
        if (sum->role == INTERVAL_SUMMED)
            VEC_PUSH(fed->sums, *sum);
    fed->intervals = row;
    VEC_FREE(calls);
    VEC_FREE(others);
    VEC_FREE(sums);
    drop_samples_in_waits(fed, track, feed->graph);
}

// Where the capture does not tell, a thread was started by the main thread of its process, and a
// process by the youngest that outlives it and runs another program.
static void infer_creators(struct feed *feed)
{
    const struct wait_graph *graph = feed->graph;
    const struct graph_track *tracks = graph->tracks.items;
    SCOPED_MEMORY uint32_t *mains = NEW_ARRAY(uint32_t, graph->tracks.count);
    SCOPED_MEMORY uint32_t *enclosing = NEW_ARRAY(uint32_t, graph->tracks.count);
    uint32_t last_main = 0;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        if (!feed_wants(feed, i) || tracks[i].item->kind != TRACK_THREAD)
            continue;
        uint32_t creator = mains[tracks[i].process];
        if (track_is_main(&tracks[i])) {
            creator = last_main && tracks[last_main].part == tracks[i].part ? last_main : 0;
            while (creator && (tracks[creator].end_ns < tracks[i].end_ns ||
                               tracks[creator].start_ns >= tracks[i].start_ns ||
                               tracks[creator].item->name == tracks[i].item->name))
                creator = enclosing[creator];
            enclosing[i] = creator;
            mains[tracks[i].process] = last_main = i;
        }
        if (!feed->tracks[i].creator && creator && tracks[creator].start_ns <= tracks[i].start_ns) {
            feed->tracks[i].creator = creator;
            feed->tracks[i].created_ns = tracks[i].start_ns;
            feed->tracks[i].has_inferred_creator = true;
        }
    }
}

void feed_put_in_order(struct feed *feed)
{
    add_last_members(feed);
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
        put_track_in_order(feed, i);
    infer_creators(feed);
}
