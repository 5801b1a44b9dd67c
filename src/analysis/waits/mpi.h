// What each rank spent in MPI, whom it waited for, and what it sent to whom.
#pragma once
#include "analysis/summaries/profile.h"
#include "analysis/waits/mpi_matching.h"

#define LATE_RANKS 6

// The ranks that were waited for longest. With more than fit, a newcomer replaces the least.
struct blame {
    struct {
        uint64_t rank, ns;
    } late[LATE_RANKS];
};

struct mpi_figures {
    uint64_t calls, total_ns, sent_bytes, received_bytes;
    uint64_t wait_ns[MPI_WAIT_KINDS];
    uint64_t init_wait_ns;     // is not among those, since no work of the program's causes it
    uint64_t finalize_wait_ns; // is among them
    uint64_t no_progress_ns;   // likewise
    uint64_t unknown_ns;       // that may or may not be waits, since the partner was not recorded
    uint64_t read_calls;       // that can wait, and whose waits stand for those of the others
    struct blame blame;
    bool lacks_calls; // those without a slice, since the report is filtered
};

struct mpi_row {
    uint32_t rank; // an index into `ranks`
    uint32_t function;
    uint32_t stack; // of the rank's capture; 0 unless the report is by site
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
    uint32_t capture; // with `first_ns`, of the first transfer, by which pairs are sorted
    uint64_t first_ns;
};

struct mpi_analysis {
    bool has_waits;             // not without a timeline, all ranks, and their start
    bool has_causes;            // nor if much is unknown
    bool is_estimated;          // its waits are scaled up from stretches
    bool has_estimated_traffic; // likewise
    VEC(struct mpi_rank) ranks; // the processes that called MPI
    VEC(struct mpi_row) rows;
    VEC(struct mpi_traffic) traffic;
    uint64_t reversed_ns; // the most by which a message still seems to arrive before it was sent
};

// Made when it is first asked for. The run's clocks must have been aligned.
const struct mpi_analysis *profile_mpi(const struct profile *profile);
// mpi_match for a sink that takes only waits. The same pass makes the above, if that is still to
// do.
void profile_match_mpi(const struct profile *profile, struct match_sink sink);

void mpi_figures_add(struct mpi_figures *sum, const struct mpi_figures *other);
uint64_t mpi_wait_ns(const struct mpi_figures *figures);
bool mpi_knows_waits(const struct mpi_analysis *analysis, const struct mpi_figures *figures);
// False if it waited for nobody.
bool mpi_late_rank(const struct mpi_figures *figures, uint64_t *rank);
