#include "analysis/waits/remote_writes.h"

// Twice so many take 20 MB. A flag is waited for soon after it is written.
#define MOST_OBJECTS (128 * 1024)

void remote_writes_add(struct remote_writes *writes, uint64_t object, struct rank_time time)
{
    VEC_PUSH(writes->fresh, {.object = object, .time = time});
    writes->is_sorted = false;
}

static int time_order(const struct rank_time *a, const struct rank_time *b)
{
    return a->ns != b->ns
               ? ORDER_OF(a->ns, b->ns)
               : ORDER_OF(key_pair(a->capture, a->track), key_pair(b->capture, b->track));
}

static int write_order(const void *left, const void *right)
{
    const struct remote_write *a = left, *b = right;
    return a->object != b->object ? ORDER_OF(a->object, b->object) : time_order(&a->time, &b->time);
}

const struct rank_time *remote_writes_find(struct remote_writes *writes, uint64_t object,
                                           uint64_t ns)
{
    if (!writes->is_sorted)
        VEC_SORT(writes->fresh, write_order);
    writes->is_sorted = true;
    const struct remote_write *fresh = writes->fresh.items;
    size_t low = 0, high = writes->fresh.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (fresh[middle].object < object ||
            (fresh[middle].object == object && fresh[middle].time.ns <= ns))
            low = middle + 1;
        else
            high = middle;
    }
    if (low && fresh[low - 1].object == object)
        return &fresh[low - 1].time;
    for (size_t age = 0; age < COUNT_OF(writes->settled); age++) {
        uint64_t place = map_get(&writes->settled[age].places, object);
        if (place)
            return &writes->settled[age].last.items[place - 1].time;
    }
    return NULL;
}

static void forget(struct remote_writes *writes, size_t age)
{
    map_free(&writes->settled[age].places);
    VEC_FREE(writes->settled[age].last);
}

void remote_writes_settle(struct remote_writes *writes)
{
    if (writes->settled[0].last.count > MOST_OBJECTS) {
        forget(writes, 1);
        writes->settled[1] = writes->settled[0];
        memset(&writes->settled[0], 0, sizeof writes->settled[0]);
    }
    remote_write_vec *last = &writes->settled[0].last;
    VEC_EACH (write, writes->fresh) {
        uint64_t place = map_get(&writes->settled[0].places, write->object);
        if (!place) {
            VEC_PUSH(*last, *write);
            map_put(&writes->settled[0].places, write->object, last->count);
        } else if (time_order(&write->time, &last->items[place - 1].time) > 0) {
            last->items[place - 1] = *write;
        }
    }
    writes->fresh.count = 0;
}

void remote_writes_free(struct remote_writes *writes)
{
    VEC_FREE(writes->fresh);
    for (size_t age = 0; age < COUNT_OF(writes->settled); age++)
        forget(writes, age);
}
