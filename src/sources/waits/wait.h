// How a source reports a wait: its span, kind and object, and who ended it.
//
// Whoever releases an object stamps it first, and whoever has waited for it reads the stamp.
#pragma once
#include "agent/threads/thread.h"

// No sleep and wake-up is quicker than about 2 microseconds. What is shorter is not reported.
#define SHORTEST_SLEEPS_PER_MS 512

// The calling thread, at that time.
static ALWAYS_INLINE struct wake wake_at(uint64_t ticks)
{
    const struct thread *thread = thread_recorded();
    return (struct wake){.thread = thread ? waker_id(agent.session->recorded_pid, thread->tid) : 0,
                         .ticks = ticks};
}

struct wake wake_now(void);

// The last stamp of an address of this process (see stamps.h), unless it is older than that.
struct wake wake_of(uint64_t object, uint64_t since_ticks);

struct wait_report {
    enum wait_kind kind;
    uint32_t flags;
    uint64_t object;
    uint64_t start_ticks, end_ticks;
    struct wake wake;
    uint64_t caller;   // tells the thread's call sites apart
    uint64_t function; // the address of the hooked function, to end the stack with; or 0
};

// For a wait that is known as one only afterwards.
void wait_report(const struct wait_report *report);

// While a scope is open, the thread's sleeps are only parts of its wait. One inside another is
// inert.
struct wait_scope {
    enum wait_kind kind;
    uint64_t object;
    uint64_t start_ticks; // 0 if it is inert
};

struct wait_scope wait_begin(enum wait_kind kind, uint64_t object);
// `flags` is WAIT_SPINS or 0.
void wait_end(struct wait_scope scope, struct wake wake, uint32_t flags, uint64_t caller);
// Ends it without a report.
void wait_cancel(struct wait_scope scope);

static ALWAYS_INLINE bool wait_is_long_enough(const struct wait_report *report)
{
    return report->end_ticks - report->start_ticks >
           agent.options.ticks_per_ms / SHORTEST_SLEEPS_PER_MS;
}
