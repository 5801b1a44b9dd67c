// Scales the counts of perf events that were multiplexed, since there were too few counters.
#pragma once
#include "bare/compiler.h"

// As a perf event is read.
struct counter_reading {
    uint64_t count, enabled_ns, running_ns;
};

// The count that it would have reached by running all the time.
static inline uint64_t counter_scaled(struct counter_reading reading)
{
    if (!reading.running_ns || reading.running_ns >= reading.enabled_ns)
        return reading.count;
    return (uint64_t)((__uint128_t)reading.count * reading.enabled_ns / reading.running_ns);
}
