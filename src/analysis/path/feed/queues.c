// Finds the waits that any of several releases would have ended just as well: those of a pool for
// its next task, of a consumer for any producer, and of a parent for any of its children.
#include "analysis/path/feed/feed.h"

enum { ROLE_WAITER = 1, ROLE_WAKER = 2 };

struct queue {
    uint32_t tracks;
    uint32_t number;
    // A thread both gives and takes, or one release ends several waits. Then it is no queue.
    bool is_ordered;
};

struct queues {
    VEC(struct queue) list;
    struct map by_key, roles;
};

// 0 unless the wait is of a kind that queues have.
static uint64_t key_of(const struct wait_graph *graph, const struct graph_wait *wait)
{
    bool takes_item = wait->kind == WAIT_CONDITION || wait->kind == WAIT_SEMAPHORE ||
                      wait->kind == WAIT_PIPE_READ;
    if (!wait->waker || wait->is_inferred)
        return 0;
    if (wait->kind == WAIT_CHILD)
        return hash_word(key_pair(wait->track, wait->stack)) | 1;
    // A pipe is known by its inode, and all else by an address in its process.
    const struct graph_track *track = &graph->tracks.items[wait->track];
    uint32_t owner = wait->kind == WAIT_PIPE_READ ? wait->track - track->id : track->process;
    return takes_item && wait->object
               ? hash_word(hash_word(key_pair(owner, wait->kind)) ^ wait->object) | 1
               : 0;
}

static void add_role(struct queues *all, uint32_t place, uint32_t track, uint64_t role)
{
    uint64_t known = map_get(&all->roles, key_pair(place, track));
    all->list.items[place].tracks += !known;
    all->list.items[place].is_ordered |= known && known != role;
    if (!known)
        map_put(&all->roles, key_pair(place, track), role);
}

void feed_find_queues(struct feed *feed)
{
    struct wait_graph *graph = feed->graph;
    struct queues all = {0};
    VEC_ADD(all.list);
    SCOPED_MEMORY uint32_t *released = NEW_ARRAY(uint32_t, graph->spans.count);
    VEC_EACH (wait, graph->waits) {
        uint64_t key = key_of(graph, wait);
        if (!key)
            continue;
        if (!map_get(&all.by_key, key)) {
            map_put(&all.by_key, key, all.list.count);
            VEC_ADD(all.list);
        }
        wait->queue = (uint32_t)map_get(&all.by_key, key);
        add_role(&all, wait->queue, wait->track, ROLE_WAITER);
        add_role(&all, wait->queue, wait->waker, ROLE_WAKER);
        all.list.items[wait->queue].is_ordered |= released[wait->waker_span] != 0;
        released[wait->waker_span] = wait->queue;
    }
    VEC_EACH (queue, all.list)
        queue->number = queue->tracks > 2 && !queue->is_ordered ? ++graph->queue_count : 0;
    VEC_EACH (wait, graph->waits)
        wait->queue = all.list.items[wait->queue].number;
    VEC_FREE(all.list);
    map_free(&all.by_key);
    map_free(&all.roles);
}
