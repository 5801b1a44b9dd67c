// What threads, ranks and counters did over time, in a fixed number of bins.
#pragma once
#include "analysis/profile.h"

#define OVERVIEW_BINS 240

enum activity { ACTIVITY_RUNNING, ACTIVITY_MPI, ACTIVITY_BLOCKED, ACTIVITY_DEVICE, ACTIVITIES };

// A rank is shown by its first thread.
struct overview_row {
    const struct profile_part *part;
    uint32_t track;
    uint64_t ns[ACTIVITIES][OVERVIEW_BINS];
};

// The last value in each bin, or NAN.
struct overview_counter {
    const struct profile_part *part;
    uint32_t counter;
    double values[OVERVIEW_BINS];
};

struct overview {
    uint64_t start_ns, bin_ns; // on the run's clock
    VEC(struct overview_row) rows;
    size_t rows_left_out;
    VEC(struct overview_counter) counters;
};

// It has the busiest threads, and the counters that change, of the system and the busiest
// processes.
void overview_make(struct overview *overview, const struct profile *profile);
void overview_free(struct overview *overview);
