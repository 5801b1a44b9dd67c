// Quantities formatted for people, and the clocks.
#pragma once
#include "bare/compiler.h"

struct short_text {
    char text[32];
};

struct short_text format_ns(double ns);
struct short_text format_bytes(double bytes);
// Has as many digits as it takes to read the same number back.
struct short_text format_double(double value);

// CLOCK_MONOTONIC.
uint64_t now_ns(void);
// CLOCK_REALTIME.
uint64_t calendar_now_ns(void);
// The CPU time of the calling thread.
uint64_t thread_cpu_ns(void);
