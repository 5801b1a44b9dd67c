// The length of the union of time intervals, which may overlap.
#pragma once
#include "base/vec.h"

// `busy_ns` is the length of the interval, or less if it stands for many short ones that are spread
// over it.
struct busy_interval {
    uint64_t start_ns, end_ns, busy_ns;
};

typedef VEC(struct busy_interval) busy_interval_vec;

// Overlaps count once. Intervals that are only partly busy fill each other's gaps.
uint64_t busy_intervals_covered_ns(const busy_interval_vec *intervals);
