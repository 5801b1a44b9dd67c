// Perf events, which the recorder tries out and the agent opens on each thread.
#pragma once
#include "bare/compiler.h"

#define MAX_COUNTERS 8

struct counter_choice {
    char name[64];
    uint32_t type;
    bool counts_kernel;
    uint64_t config[3];
};

// A descriptor, or a negated error number. A `period` makes it overflow.
long counter_open(const struct counter_choice *choice, uint64_t period);
