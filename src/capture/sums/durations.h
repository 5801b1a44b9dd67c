// Statistics of durations. They are kept in integers, so that merging them in any order gives the
// same figures to the last bit.
#pragma once
#include <math.h>

#include "bare/compiler.h"

struct durations {
    uint64_t count, sum_ns, min_ns, max_ns;
    // At most the square of `sum_ns`, so it fits if that does. Packed, since trees hold millions.
    __uint128_t sum_of_squares __attribute__((packed, aligned(8)));
};

static ALWAYS_INLINE void durations_add(struct durations *durations, uint64_t ns)
{
    durations->min_ns = durations->count++ ? MIN(durations->min_ns, ns) : ns;
    durations->max_ns = MAX(durations->max_ns, ns);
    durations->sum_ns += ns;
    durations->sum_of_squares += (__uint128_t)ns * ns;
}

static inline void durations_merge(struct durations *into, const struct durations *other)
{
    if (!other->count)
        return;
    into->min_ns = into->count ? MIN(into->min_ns, other->min_ns) : other->min_ns;
    into->max_ns = MAX(into->max_ns, other->max_ns);
    into->count += other->count;
    into->sum_ns += other->sum_ns;
    into->sum_of_squares += other->sum_of_squares;
}

// The sum of the squared distances from the mean. In doubles the subtraction would cancel out.
static inline double durations_squared_deviations(const struct durations *durations)
{
    __uint128_t square = (__uint128_t)durations->sum_ns * durations->sum_ns,
                count = MAX(durations->count, 1);
    __uint128_t whole = durations->sum_of_squares - square / count;
    return fmax((double)whole - (double)(square % count) / (double)count, 0);
}

// The reverse, once the count and the sum are set. Captures store the squared deviations.
static inline void durations_set_squared_deviations(struct durations *durations, double deviations)
{
    __uint128_t square = (__uint128_t)durations->sum_ns * durations->sum_ns,
                count = MAX(durations->count, 1);
    double rest = round(deviations + (double)(square % count) / (double)count);
    durations->sum_of_squares =
        square / count + (rest > 0 && rest < 0x1p128 ? (__uint128_t)rest : 0);
}

static inline uint64_t durations_stddev_ns(const struct durations *durations)
{
    return (uint64_t)llround(
        sqrt(durations_squared_deviations(durations) / (double)MAX(durations->count, 1)));
}
