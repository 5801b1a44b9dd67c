// Wraps libc's blocking calls: reports each as a wait, and charges its sleep to its stack.
//
// A sleep that reaches a threshold is charged exactly. Shorter ones are summed, and the one that
// takes the sum past the threshold is charged with that much. The rest is carried over, or else a
// loop would charge the same wait every time. So they are sampled by their length, and most calls
// cost only two clock reads. The recorder finds the waits that do not pass through here, or never
// return.
#pragma once
#include "sources/causal/delays.h"
#include "sources/waits/wait.h"

// The kernel lets no timer expire within its slack of 50 microseconds. A quicker call only polled.
#define SHORTEST_TIMERS_PER_MS 20

// Publishes the report's kind and object, and starts its clock. Its times stay 0 if the thread is
// not known.
static ALWAYS_INLINE void blocking_enter(const struct hook *hook, struct wait_report *wait)
{
    if (UNLIKELY(!thread_current()))
        return;
    struct wait_state *wait_state = this_thread_session->wait_state;
    wait_state->wait_frame = (uintptr_t)__builtin_frame_address(0);
    wait_state->wait_function = wait->function = hook->address;
    wait_state->wait_kind = (uint8_t)wait->kind;
    wait_state->wait_object = wait->object;
    STORE(wait_state->wait_since_ticks, wait->start_ticks = ticks_now());
}

static ALWAYS_INLINE long blocking_original(const struct hook *hook, const long *words)
{
    return UNLIKELY(causal_page) ? delays_call(hook, words, CALLER)
                                 : ((word_function *)hook->original)(words[0], words[1], words[2],
                                                                     words[3], words[4], words[5]);
}

// If true, the call lasted long enough to have slept: add who ended it, and call blocking_account.
static ALWAYS_INLINE bool blocking_leave(struct wait_report *wait)
{
    // Read again: a signal handler may have forked meanwhile.
    if (UNLIKELY(!thread_recorded() || !wait->start_ticks))
        return false;
    wait->end_ticks = ticks_now();
    struct wait_state *wait_state = this_thread_session->wait_state;
    STORE(wait_state->waits_ended, wait_state->waits_ended + 1);
    STORE(wait_state->wait_since_ticks, 0);
    return UNLIKELY(wait_is_long_enough(wait));
}

// Those three in turn. The original is called with six words.
static ALWAYS_INLINE bool blocking_call_timed(const struct hook *hook, const long *words,
                                              struct wait_report *wait, long *result)
{
    blocking_enter(hook, wait);
    *result = blocking_original(hook, words);
    return blocking_leave(wait);
}

// Asks the kernel whether the call that has just ended slept, or only worked or was preempted.
// A call that `wakes` others is often preempted by them, so it takes more to believe that it slept.
bool wait_has_slept(const struct wait_report *wait, bool wakes);

// For a call that has found nothing ready: false if it only polled.
static inline bool wait_has_timed_out(const struct wait_report *wait)
{
    return wait->end_ticks - wait->start_ticks >
               agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS &&
           wait_has_slept(wait, false);
}

void blocking_account(struct wait_report *wait);

// For a call whose kind is known beforehand, and that nobody is known to end.
long blocking_call(const struct hook *hook, const long *words, enum wait_kind kind,
                   uint64_t caller);
