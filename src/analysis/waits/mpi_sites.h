// Sums MPI calls by where they were made. That is in their events alone, so it takes a pass.
#pragma once
#include "analysis/summaries/profile.h"

struct mpi_site_total {
    uint32_t capture, track, function, stack; // the last three of that capture
    uint64_t calls, total_ns, sent_bytes, received_bytes;
};

typedef VEC(struct mpi_site_total) mpi_site_total_vec;

// Within the report's window, in the order of their first four fields. The caller frees them.
mpi_site_total_vec mpi_site_totals(const struct profile *profile);
