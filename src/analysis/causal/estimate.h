// What a change gains, with its 95% confidence interval. Gains are fractions of the baseline's
// cost.
#pragma once
#include "base/vec.h"

struct cost_pair {
    double changed, baseline;
};

typedef VEC(struct cost_pair) cost_pair_vec;
typedef VEC(double) real_vec;

// With too little data for an interval, it spans -1 to 1.
struct estimate {
    double gain, low, high;
    double deviation; // of the gain, from one more measurement
    size_t count;
};

// From neighbouring measurements. Each pair weighs the same, however slow its time of the run.
struct estimate estimate_paired(const cost_pair_vec *pairs);
// From independent ones. Neither may be empty.
struct estimate estimate_unpaired(const real_vec *changed, const real_vec *baselines);

// The two-sided 95% point of Student's t.
double student_t(size_t freedom);
