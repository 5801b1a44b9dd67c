#include "analysis/python/recent_stacks.h"

// A second of samples at the default rate. Of something longer, its last second stands for all.
#define KEPT_STACKS 256

struct stack_ring {
    VEC(struct recent_stack) stacks;
    size_t taken;
    uint32_t last_sampled;
};

void recent_stacks_init(struct recent_stacks *recent, const struct catalog *catalog)
{
    *recent = (struct recent_stacks){.rings = NEW_ARRAY(struct stack_ring, track_count(catalog)),
                                     .track_count = track_count(catalog)};
}

void recent_stacks_free(struct recent_stacks *recent)
{
    for (uint32_t track = 0; track < recent->track_count; track++)
        VEC_FREE(recent->rings[track].stacks);
    free(recent->rings);
}

void recent_stacks_take(struct recent_stacks *recent, const struct event *event)
{
    if ((event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED) || !event->value)
        return;
    struct stack_ring *ring = &recent->rings[event->track];
    struct recent_stack stack = {.end_ns = event->ns,
                                 .ns = event->value,
                                 .stack = event->id,
                                 .is_blocked = event->kind == EVENT_BLOCKED};
    if (stack.is_blocked) {
        struct wait wait = wait_read(event);
        if (wait.kind == WAIT_GIL)
            return;
        stack.end_ns = wait.end_ns;
    } else {
        ring->last_sampled = event->id;
    }
    if (ring->stacks.count < KEPT_STACKS)
        VEC_ADD(ring->stacks);
    ring->stacks.items[ring->taken++ % KEPT_STACKS] = stack;
}

const struct recent_stack *recent_stack_at(const struct recent_stacks *recent, uint32_t track,
                                           size_t age)
{
    const struct stack_ring *ring = &recent->rings[track];
    return age < ring->stacks.count ? &ring->stacks.items[(ring->taken - 1 - age) % KEPT_STACKS]
                                    : NULL;
}

// A holder can sleep, in C code that keeps the GIL. Usually, though, its sleep came before it took
// the GIL, and covers little of the wait. A short hold has no sample, and the last one stands in.
uint32_t recent_stack_of_holder(const struct recent_stacks *recent, const struct wait *wait)
{
    if (!wait->waker || wait->waker >= recent->track_count)
        return 0;
    uint32_t stack = recent->rings[wait->waker].last_sampled;
    uint64_t slept_ns = 0;
    const struct recent_stack *item;
    for (size_t age = 0;
         (item = recent_stack_at(recent, wait->waker, age)) && item->end_ns > wait->start_ns;
         age++) {
        if (item->is_blocked && item->end_ns <= wait->waker_ns)
            slept_ns += MIN(item->ns, item->end_ns - wait->start_ns);
        if (2 * slept_ns > wait->end_ns - wait->start_ns)
            return item->stack;
    }
    return stack;
}
