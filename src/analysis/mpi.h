// What each rank spent in MPI, whom it waited for, and what it sent to whom.
#pragma once
#include "analysis/meetings.h"
#include "analysis/profile.h"

#define LATE_RANKS 6

// The ranks that were waited for longest. With more than fit, a newcomer replaces the least.
struct blame {
    struct {
        uint64_t rank, ns;
    } late[LATE_RANKS];
};

struct mpi_figures {
    uint64_t calls, total_ns, sent_bytes, received_bytes;
    uint64_t wait_ns[WAIT_KINDS];
    struct blame blame;
};

struct mpi_row {
    uint32_t rank; // an index into `ranks`
    uint32_t function;
    struct mpi_figures figures;
};

struct mpi_rank {
    const struct profile_part *part;
    const struct track_item *track;
    struct mpi_figures figures;
    uint64_t caused_ns;
};

struct mpi_traffic {
    uint32_t from, to;
    uint64_t transfers, bytes;
};

struct mpi_analysis {
    bool has_waits;             // not without a timeline
    VEC(struct mpi_rank) ranks; // the processes that called MPI
    VEC(struct mpi_row) rows;
    VEC(struct mpi_traffic) traffic;
    uint64_t reversed_ns; // the most by which a message still seems to arrive before it was sent
};

// Made when it is first asked for.
const struct mpi_analysis *profile_mpi(const struct profile *profile);
void mpi_analysis_free(struct mpi_analysis *analysis);

uint64_t mpi_wait_ns(const struct mpi_figures *figures);
// False if it waited for nobody.
bool mpi_late_rank(const struct mpi_figures *figures, uint64_t *rank);
