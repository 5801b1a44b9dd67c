// Delays that a test can check against what really happened, however busy the machine is.
#pragma once
#include <stdio.h>

#include "work.h"

static inline long long now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline void tell_ns(const char *name, long long ns)
{
    printf("%s %lld\n", name, ns);
    fflush(stdout);
}

// Runs the statement, and prints how long it took.
#define TIMED(name, statement)              \
    do {                                    \
        long long start_ns = now_ns();      \
        statement;                          \
        tell_ns(name, now_ns() - start_ns); \
    } while (0)
