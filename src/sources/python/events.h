// Reports what the interpreter did on a thread, once it is over; see capture/python_event.h.
#pragma once
#include "agent/threads/thread.h"
#include "wire/interpreter.h"

// Allows something every so often, and a burst of it after a rest.
struct allowance {
    uint64_t paid_ticks;
};

static inline bool allowance_take(struct allowance *allowance, uint64_t now_ticks, unsigned per_ms,
                                  unsigned burst)
{
    uint64_t price = agent.options.ticks_per_ms / per_ms,
             paid = MAX(allowance->paid_ticks, now_ticks);
    if (paid - now_ticks > burst * price)
        return false;
    allowance->paid_ticks = paid + price;
    return true;
}

// One thread's events of one kind.
struct event_series {
    struct allowance allowance;
    uint64_t folded_count, folded_ticks;
};

// Whether to report this one. If not, it is folded into the next short one that is reported.
bool python_event_admit(struct event_series *series, uint64_t start_ticks, uint64_t end_ticks,
                        struct record_python *record);
// Without a stack of its own, a collection gets that of the one before.
void python_event_report(struct thread *thread, enum python_event_kind kind, uint64_t end_ticks,
                         const struct record_python *record, bool with_stack);
