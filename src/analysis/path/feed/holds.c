// Works out since when each waker had held its lock. A free lock leaves no event, so that is known
// only where the holder has had to wait for it too.
#include "analysis/path/feed/feed.h"

// A hold that lasts more than this many mean holds was more likely several.
#define MOST_MEAN_HOLDS 2

struct hold {
    uint64_t lock, release_ns;
    struct interval *wait;
    uint32_t waiter;
};

static uint64_t key_of(uint32_t owner, uint64_t object)
{
    return hash_word(hash_word(owner) ^ object) | 1;
}

uint64_t feed_lock_key(const struct feed *feed, uint32_t track, const struct interval *wait)
{
    if (wait->role != INTERVAL_WAIT || !wait->waker || !wait_is_for_lock(wait->kind) ||
        wait->is_inferred)
        return 0;
    const struct graph_track *waiter = &feed->graph->tracks.items[track];
    bool is_shared = feed->graph->tracks.items[wait->waker].process != waiter->process;
    return key_of(is_shared ? track - waiter->id : waiter->process, wait->object);
}

static int release_order(const void *left, const void *right)
{
    const struct hold *a = left, *b = right;
    return a->lock != b->lock               ? ORDER_OF(a->lock, b->lock)
           : a->release_ns != b->release_ns ? ORDER_OF(a->release_ns, b->release_ns)
                                            : ORDER_OF(a->waiter, b->waiter);
}

static void sum_holds(const struct feed *feed, struct map *counts, struct map *times)
{
    const struct wait_graph *graph = feed->graph;
    VEC_EACH (part, graph->profile->parts) {
        uint32_t first = graph->first_tracks.items[part - graph->profile->parts.items];
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind != TALLY_LOCK || !tally->values[LOCK_HOLDS])
                continue;
            uint64_t key = key_of(first + (uint32_t)tally->track, tally->number);
            map_put(counts, key, MAX(map_get(counts, key) + tally->values[LOCK_HOLDS], 1));
            map_put(times, key, MAX(map_get(times, key) + tally->values[LOCK_HOLD_TIME], 1));
        }
    }
}

// It had the lock when the waiter came, and has not waited for anything since it took it.
static uint64_t hold_start_ns(const struct feed *feed, const struct hold *hold, uint64_t mean_ns)
{
    const struct interval *wait = hold->wait;
    const interval_vec *own = &feed->tracks[wait->waker].intervals;
    uint64_t start_ns = MIN(wait->start_ns, excess(hold->release_ns, mean_ns)),
             earliest_ns = MIN(start_ns, excess(hold->release_ns, MOST_MEAN_HOLDS * mean_ns));
    for (size_t i = VEC_RANK(*own, start_ns, excess(hold->release_ns, 1));
         i-- && own->items[i].end_ns >= earliest_ns;) {
        const struct interval *before = &own->items[i];
        if (before->role == INTERVAL_WAIT)
            return before->object == wait->object ? interval_release_ns(before)
                                                  : MAX(start_ns, before->end_ns);
    }
    return start_ns;
}

void feed_find_holds(struct feed *feed)
{
    VEC(struct hold) holds = {0};
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++) {
        VEC_EACH (wait, feed->tracks[i].intervals) {
            uint64_t lock = feed_lock_key(feed, i, wait);
            if (lock)
                VEC_PUSH(holds,
                         {.lock = lock, .release_ns = wait->waker_ns, .wait = wait, .waiter = i});
        }
    }
    if (!holds.count)
        return;
    struct map counts = {0}, times = {0};
    sum_holds(feed, &counts, &times);
    VEC_SORT(holds, release_order);
    uint64_t free_ns = 0;
    VEC_EACH (hold, holds) {
        if (hold == holds.items || hold[-1].lock != hold->lock)
            free_ns = 0;
        else if (hold[-1].release_ns < hold->release_ns)
            free_ns = hold[-1].release_ns;
        uint64_t mean_ns = map_get(&times, hold->lock) / MAX(map_get(&counts, hold->lock), 1),
                 start_ns = hold_start_ns(
                     feed, hold,
                     stretches_in_graph(&feed->graph->stretches, hold->release_ns, mean_ns));
        start_ns = MAX(start_ns, feed->graph->tracks.items[hold->wait->waker].start_ns);
        hold->wait->held_ns = MIN(MAX(start_ns, free_ns), hold->release_ns);
    }
    map_free(&counts);
    map_free(&times);
    VEC_FREE(holds);
}
