// Matches the messages and collectives of a run's MPI calls, and finds who waited for whom. It
// holds only what is in flight, and needs no order between the ranks.
#pragma once
#include "analysis/waits/mpi_actions.h"

enum mpi_wait_kind {
    MPI_WAIT_FOR_SENDER,
    MPI_WAIT_FOR_RECEIVER,
    MPI_WAIT_FOR_MEMBER,
    MPI_WAIT_KINDS
};

enum mpi_phase { MPI_PHASE_RUNNING, MPI_PHASE_INIT, MPI_PHASE_FINALIZE };

// A call waited from its start until the moment at which the late rank came. It starts with the
// first of a run of failed polls.
struct mpi_wait {
    uint32_t capture, track, function;
    uint32_t stack; // of its caller; 0 if that is not known
    enum mpi_wait_kind kind;
    enum mpi_phase phase;
    uint64_t start_ns;
    struct rank_time late;
    uint64_t barrier;   // the id of the collective, if no member can leave it before all have come
    uint64_t end_ns;    // 0 if it never returned
    bool lacks_partner; // a call that it may have waited for was not recorded
    bool no_progress;   // the partner had posted its part, but came back to MPI only then
};

// Any of these may be NULL. They are called one at a time.
struct match_sink {
    void (*wait)(void *context, const struct mpi_wait *wait);
    // One moment cannot really have been after the other, which is on another node.
    void (*order)(void *context, struct rank_time before, struct rank_time after);
    // For each ACTION_PUT and ACTION_GET.
    void (*traffic)(void *context, uint32_t capture, const struct mpi_action *transfer);
    void *context;
    bool wants_all; // also the calls whose last partner had come before they began
};

// False if no call had anything to match by.
bool mpi_match(const struct run *run, struct match_sink sink);
