// Gives the waits for a device their wakers, and a queue its waits: before each operation, it waits
// for the launch, and for the work of other queues that the operation depends on.
#include "analysis/path/feed/feed.h"

struct finished_work {
    uint64_t key, end_ns;
    uint32_t queue;
};

// In the order of key and end. All nodes of a graph have the key of its launch.
typedef VEC(struct finished_work) work_vec;

static uint64_t work_key(const struct feed *feed, uint32_t track, uint64_t id)
{
    const struct graph_track *item = &feed->graph->tracks.items[track];
    return hash_word(track - item->id + 1) ^ id;
}

static int work_order(const void *left, const void *right)
{
    const struct finished_work *a = left, *b = right;
    return a->key != b->key         ? ORDER_OF(a->key, b->key)
           : a->end_ns != b->end_ns ? ORDER_OF(a->end_ns, b->end_ns)
                                    : ORDER_OF(a->queue, b->queue);
}

// The last of that id to end by `until_ns`. NULL if there is none in the wait graph.
static const struct finished_work *find_work(const struct feed *feed, const work_vec *works,
                                             uint32_t track, uint64_t id, uint64_t until_ns)
{
    struct finished_work limit = {
        .key = work_key(feed, track, id), .end_ns = until_ns, .queue = UINT32_MAX};
    size_t low = 0;
    for (size_t high = id ? works->count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        if (work_order(&works->items[middle], &limit) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && works->items[low - 1].key == limit.key ? &works->items[low - 1] : NULL;
}

static int start_order(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return a->start_ns != b->start_ns ? ORDER_OF(a->start_ns, b->start_ns)
           : a->end_ns != b->end_ns   ? ORDER_OF(a->end_ns, b->end_ns)
                                      : ORDER_OF(a->object, b->object);
}

static void add_waits_of_queue(struct feed *feed, const work_vec *works, uint32_t queue)
{
    interval_vec *operations = &feed->tracks[queue].intervals, all = {0};
    VEC_SORT(*operations, start_order);
    uint64_t free_ns = feed->graph->tracks.items[queue].start_ns;
    VEC_EACH (operation, *operations) {
        struct interval wait = {.start_ns = MIN(free_ns, operation->start_ns),
                                .end_ns = operation->start_ns,
                                .waker_ns =
                                    operation->waker ? operation->waker_ns : operation->start_ns,
                                .waker = operation->waker,
                                .function = operation->function,
                                .role = INTERVAL_WAIT,
                                .kind = WAIT_DEVICE};
        // A graph's edges are not known, so a node is taken to follow the last that had ended.
        const struct finished_work *others[] = {
            find_work(feed, works, queue, operation->awaited, UINT64_MAX),
            find_work(feed, works, queue, operation->object, operation->start_ns)};
        for (size_t i = 0; i < COUNT_OF(others); i++) {
            const struct finished_work *other = others[i];
            if (other && other->queue != queue && (!wait.waker || other->end_ns > wait.waker_ns)) {
                wait.waker = other->queue;
                wait.waker_ns = MIN(other->end_ns, wait.end_ns);
            }
        }
        if (free_ns <= operation->start_ns)
            VEC_PUSH(all, wait);
        VEC_PUSH(all, *operation);
        free_ns = MAX(free_ns, operation->end_ns);
    }
    VEC_FREE(*operations);
    *operations = all;
    feed->graph->tracks.items[queue].end_ns = free_ns;
}

static void find_wakers_of_thread(struct feed *feed, const work_vec *works, uint32_t thread)
{
    interval_vec *intervals = &feed->tracks[thread].intervals;
    size_t kept = 0;
    VEC_EACH (wait, *intervals) {
        if (wait->kind == WAIT_DEVICE && wait->is_call) {
            const struct finished_work *work =
                find_work(feed, works, thread, wait->object, UINT64_MAX);
            if (!work)
                continue;
            wait->waker = work->queue;
            wait->waker_ns = MIN(work->end_ns, wait->end_ns);
            wait->object = 0;
        }
        intervals->items[kept++] = *wait;
    }
    intervals->count = kept;
}

void feed_link_devices(struct feed *feed)
{
    work_vec works = {0};
    const struct wait_graph *graph = feed->graph;
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        VEC_EACH (operation, feed->tracks[i].intervals) {
            if (operation->role != INTERVAL_OPERATION || !operation->object)
                continue;
            VEC_PUSH(works, {.key = work_key(feed, i, operation->object),
                             .end_ns = operation->end_ns,
                             .queue = i});
        }
    }
    VEC_SORT(works, work_order);
    for (uint32_t i = 1; i < graph->tracks.count; i++) {
        if (graph->tracks.items[i].item->kind == TRACK_QUEUE)
            add_waits_of_queue(feed, &works, i);
        else if (graph->tracks.items[i].part->totals.works.count)
            find_wakers_of_thread(feed, &works, i);
    }
    VEC_FREE(works);
}
