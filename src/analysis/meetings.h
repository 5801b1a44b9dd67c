// Matches the messages and collectives of a run's MPI calls, and finds who waited for whom. It
// holds only what is in flight. See bare/vocabulary.h for what a meeting is.
#pragma once
#include "capture/reader.h"

// On the run's clock.
struct moment_at {
    uint64_t ns;
    uint32_t capture, process; // the process's track
};

enum wait_kind { WAIT_FOR_SENDER, WAIT_FOR_RECEIVER, WAIT_FOR_MEMBER, WAIT_KINDS };

// A call waited from its start until the moment at which the late rank came.
struct mpi_wait {
    uint32_t capture, track, function;
    uint64_t start_ns;
    struct moment_at late;
    enum wait_kind kind;
};

// Any of these may be NULL.
struct meeting_sink {
    void (*wait)(void *context, const struct mpi_wait *wait);
    // One moment cannot really have been after the other.
    void (*order)(void *context, struct moment_at before, struct moment_at after);
    // Bytes from this rank to another, or fetched from it. `ns` is by the capture's own clock.
    void (*traffic)(void *context, uint32_t capture, uint32_t track, uint64_t ns, uint64_t peer,
                    uint64_t bytes, bool is_fetched);
    void *context;
};

bool capture_has_ranks(const struct capture *capture);
void meetings_replay(capture_vec *run, struct meeting_sink sink);
