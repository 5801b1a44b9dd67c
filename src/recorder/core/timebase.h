// Turns the agent's ticks into CLOCK_MONOTONIC. The mapping is continuous and never changes for the
// past, so events keep their order; it follows the kernel's clock by changing its slope slightly.
#pragma once
#include "bare/compiler.h"

// About a minute of history. Older ticks are converted with the oldest segment.
#define TIMEBASE_SEGMENTS 64u

struct time_segment {
    uint64_t ticks, ns;
    uint64_t slope; // nanoseconds per tick, above 32 bits of fraction
};

struct timebase {
    bool uses_cycles;
    struct time_segment origin, latest, earlier[TIMEBASE_SEGMENTS];
    uint64_t segment_count;
};

bool timebase_kernel_trusts_cycles(void);
void timebase_begin(struct timebase *time, bool uses_cycles);
// Call it before converting anything, and then now and again.
void timebase_update(struct timebase *time);
uint64_t timebase_ticks_now(const struct timebase *time);
// The segment that `ticks` lies in, or else the oldest.
struct time_segment timebase_segment(const struct timebase *time, uint64_t ticks,
                                     uint64_t *end_ticks);
uint64_t timebase_earlier_ns(const struct timebase *time, uint64_t ticks);

static ALWAYS_INLINE uint64_t ticks_scaled(uint64_t ticks, uint64_t slope)
{
    return (uint64_t)((__uint128_t)ticks * slope >> 32);
}

static ALWAYS_INLINE uint64_t timebase_ns(const struct timebase *time, uint64_t ticks)
{
    if (UNLIKELY(ticks < time->latest.ticks))
        return timebase_earlier_ns(time, ticks);
    return time->latest.ns + ticks_scaled(ticks - time->latest.ticks, time->latest.slope);
}

// The slope over the whole run so far, for sums of ticks that belong to no one moment.
static inline uint64_t timebase_mean_slope(const struct timebase *time)
{
    uint64_t ticks = time->latest.ticks - time->origin.ticks;
    return time->uses_cycles && ticks
               ? (uint64_t)(((__uint128_t)(time->latest.ns - time->origin.ns) << 32) / ticks)
               : time->latest.slope;
}

static inline uint64_t timebase_now_ns(const struct timebase *time)
{
    return timebase_ns(time, timebase_ticks_now(time));
}
