// Quantities as people read them.
#pragma once
#include "bare/compiler.h"

struct short_text {
    char text[32];
};

struct short_text format_ns(double ns);
struct short_text format_bytes(double bytes);

uint64_t now_ns(void);
uint64_t calendar_now_ns(void);
// The CPU time of the calling thread.
uint64_t thread_cpu_ns(void);
