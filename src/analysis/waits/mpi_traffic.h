// Sums the bytes between each pair of ranks.
#pragma once
#include "analysis/waits/mpi.h"

struct traffic_sums {
    const struct profile *profile;
    struct mpi_analysis *analysis;
    struct map pairs;
    struct map is_tallied; // by capture and process: its events are not needed
};

// Where only stretches are read, it takes the whole run's tallies if it can.
void traffic_begin(struct traffic_sums *sums);
// An ACTION_PUT or ACTION_GET.
void traffic_take(struct traffic_sums *sums, uint32_t capture, const struct mpi_action *transfer);
void traffic_end(struct traffic_sums *sums);
