// Tells a stage that waits for an empty queue to fill from one that waits for room in a full one.
// Their waits are alike. But the first works only after it has waited, and ends with the stage that
// it waits for; the second works ahead at the start, and its queue is still drained after its end.
#pragma once
#include "analysis/findings/work/teams.h"

struct stages {
    const struct team *busy, *waiting;
    uint32_t busy_function; // what the first mostly does
    uint32_t waiter;        // the member of the second that waits most
    uint32_t wait_stack;    // and where
};

bool waiter_is_downstream(const struct work *work, const struct stages *stages);

static inline bool wait_was_fed(const struct graph_wait *wait)
{
    return wait_is_for_queue(wait->kind) && wait->waker && !wait->is_inferred &&
           graph_waited_ns(wait);
}
