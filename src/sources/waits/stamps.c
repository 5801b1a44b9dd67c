#include "sources/waits/stamps.h"

// A key has two places in one cache line, and takes the older. So it takes two other keys to push
// out a stamp before it is read.
static struct stamp *places_for(uint64_t key)
{
    return &wake_tables()->stamps[key % (STAMPS / 2) * 2];
}

// Threads that stamp a new key at once may take both places.
static struct stamp *place_of(uint64_t key)
{
    struct stamp *first = places_for(key), *second = first + 1;
    bool in_first = LOAD(first->key) == key, in_second = LOAD(second->key) == key,
         second_is_newer = LOAD(second->wake.ticks) > LOAD(first->wake.ticks);
    if (in_first != in_second)
        return in_first ? first : second;
    return second_is_newer == in_first ? second : first;
}

void stamp_write(uint64_t key, struct wake wake, uint64_t detail)
{
    if (!wake.thread || !agent.options.wait_threshold_ticks)
        return;
    struct stamp *stamp = place_of(key);
    STORE(stamp->key, key);
    STORE(stamp->wake.thread, wake.thread);
    STORE(stamp->detail, detail);
    STORE(stamp->wake.ticks, wake.ticks);
}

void stamp_set_detail(uint64_t key, uint64_t detail)
{
    struct stamp *stamp = agent.options.wait_threshold_ticks ? place_of(key) : NULL;
    if (stamp && LOAD(stamp->key) == key && LOAD(stamp->wake.thread) == wake_at(0).thread)
        STORE(stamp->detail, detail);
}

struct stamp stamp_find(uint64_t key)
{
    if (!agent.options.wait_threshold_ticks)
        return (struct stamp){0};
    const struct stamp *shared = place_of(key);
    struct stamp stamp = {.wake.ticks = LOAD(shared->wake.ticks)};
    stamp.detail = LOAD(shared->detail);
    stamp.wake.thread = LOAD(shared->wake.thread);
    stamp.key = LOAD(shared->key);
    return stamp.key == key ? stamp : (struct stamp){0};
}
