// Charges the time that a thread sleeps in libc's blocking calls to its stack.
//
// A wait that reaches a threshold is charged exactly. Shorter ones are summed, and the one that
// takes the sum past the threshold is charged with that much. The rest is carried over, or else a
// loop would charge the same wait every time. So they are sampled by their length, and most calls
// cost only two clock reads. The recorder finds the waits that do not pass through here, or never
// return.
#pragma once
#include "agent/delays.h"

// No sleep and wake-up is quicker than about 2 microseconds.
#define SHORTEST_SLEEPS_PER_MS 512

struct interval {
    uint64_t start_ticks, end_ticks;
};

void blocking_account(struct thread *thread, uint64_t function, uint64_t start_ticks,
                      uint64_t end_ticks);

// Calls the hook's original with six words. The time is 0 if the thread is not known.
static ALWAYS_INLINE long blocking_call_timed(const struct hook *hook, const long *words,
                                              struct interval *time)
{
    *time = (struct interval){0};
    if (LIKELY(thread_current())) {
        struct seat *seat = this_lanes->seat;
        seat->wait_frame = (uintptr_t)__builtin_frame_address(0);
        seat->wait_function = hook->address;
        STORE(seat->wait_since_ticks, time->start_ticks = ticks_now());
    }

    long result = UNLIKELY(agent.causal)
                      ? delays_call(hook, words, (uintptr_t)__builtin_return_address(0))
                      : ((word_function *)hook->original)(words[0], words[1], words[2], words[3],
                                                          words[4], words[5]);

    // Read again: a signal handler may have forked meanwhile.
    struct thread *thread = this_lanes->thread;
    if (LIKELY(thread && time->start_ticks)) {
        time->end_ticks = ticks_now();
        STORE(this_lanes->seat->wait_since_ticks, 0);
        if (UNLIKELY(time->end_ticks - time->start_ticks >
                     agent.options.ticks_per_ms / SHORTEST_SLEEPS_PER_MS))
            blocking_account(thread, hook->address, time->start_ticks, time->end_ticks);
    }
    return result;
}

long blocking_call(long a, long b, long c, long d, long e, long f, const struct hook *hook);
