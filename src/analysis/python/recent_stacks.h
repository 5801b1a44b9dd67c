// What each thread of a capture ran lately. A wait for the GIL and a callback of an event loop are
// reported at their end, and this says what went on during them.
#pragma once
#include "capture/catalog.h"
#include "capture/wait.h"

struct recent_stack {
    uint64_t end_ns, ns;
    uint32_t stack;
    bool is_blocked;
};

struct recent_stacks {
    struct stack_ring *rings; // by track
    uint32_t track_count;
};

void recent_stacks_init(struct recent_stacks *recent, const struct catalog *catalog);
void recent_stacks_free(struct recent_stacks *recent);
// Takes any event, in the order of time. Waits for the GIL are not kept: the thread ran nothing.
void recent_stacks_take(struct recent_stacks *recent, const struct event *event);
// From the newest, at age 0. NULL beyond the oldest that is kept.
const struct recent_stack *recent_stack_at(const struct recent_stacks *recent, uint32_t track,
                                           size_t age);
// The thread's stack while it held the GIL for that wait; 0 if unknown.
uint32_t recent_stack_of_holder(const struct recent_stacks *recent, const struct wait *wait);
