// Work of a known length, whatever else the machine is doing.
#pragma once
#include <time.h>

#if defined(__clang__)
#define APART __attribute__((noinline, disable_tail_calls))
#else
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline __attribute__((always_inline)) long thread_cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// A macro, so that the time is the function's own, on the line where it is used.
#define BURN_MS(ms)                                                           \
    for (long end_ = thread_cpu_us() + 1000L * (ms); thread_cpu_us() < end_;) \
        for (volatile int i_ = 0; i_ < 100000; i_ = i_ + 1)

static inline __attribute__((always_inline)) void sleep_ms(long ms)
{
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    nanosleep(&time, 0);
}
