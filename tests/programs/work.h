// Work of a known length, whatever else the machine is doing.
#pragma once
#include <time.h>

#if defined(__clang__)
#define APART __attribute__((noinline, disable_tail_calls))
#else
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline __attribute__((always_inline)) long clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) long thread_cpu_us(void)
{
    return clock_us(CLOCK_THREAD_CPUTIME_ID);
}

// A macro, so that the time is the function's own, on the line where it is used. It seldom reads
// its CPU time: that lets a busy kernel switch threads just before each tick, and so before each
// sample.
#define BURN_MS(ms)                                                                                \
    for (long end_ = thread_cpu_us() + 1000L * (ms), left_; (left_ = end_ - thread_cpu_us()) > 0;) \
        for (long until_ = clock_us(CLOCK_MONOTONIC) + left_; clock_us(CLOCK_MONOTONIC) < until_;) \
            for (volatile int i_ = 0; i_ < 100000; i_ = i_ + 1)

static inline __attribute__((always_inline)) void sleep_ms(long ms)
{
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    nanosleep(&time, 0);
}
