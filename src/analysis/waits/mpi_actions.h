// Reads what the MPI calls of a run did, as far as matching needs it. Each process is read by
// itself, on all cores, a few milliseconds of the run at a time. The order in which the actions are
// handed on depends neither on the number of cores nor on how the events were cut into chunks.
#pragma once
#include "capture/reader.h"

// A moment of one rank, on the run's clock.
struct rank_time {
    uint64_t ns;
    uint32_t capture, process, track; // the tracks of the process and of its thread
};

// The names of the sources whose slices are matched, as strings of one capture; 0 if it lacks one.
struct mpi_sources {
    uint32_t mpi, shmem;
};

static inline struct mpi_sources mpi_sources_of(const struct catalog *catalog)
{
    return (struct mpi_sources){.mpi = strings_find(&catalog->strings, SOURCE_MPI),
                                .shmem = strings_find(&catalog->strings, SOURCE_SHMEM)};
}

static inline bool mpi_sources_have(struct mpi_sources sources, uint64_t source)
{
    return source && (source == sources.mpi || source == sources.shmem);
}

enum mpi_action_kind {
    ACTION_CALL,     // the call that the next waiting actions belong to began, or began to spin, at
                     // `ns`
    ACTION_SEND,     // a message is posted
    ACTION_JOIN,     // a member enters a collective
    ACTION_RECEIVE,  // waits for a message, and completes it
    ACTION_COMPLETE, // waits for a send or a collective, and completes this member's part
    ACTION_PROBE,    // waits for a message without completing it
    ACTION_PUT,      // bytes go to `peer`
    ACTION_GET,      // bytes are fetched from it
    ACTION_UNFINISHED, // a call that began at `ns` never returned, nor said what it waits for
    ACTION_WRITE,      // to the object `id`
    ACTION_WATCH,      // waits for that
};

struct mpi_action {
    uint64_t ns; // on the run's clock; on the capture's for ACTION_PUT and ACTION_GET
    union {
        uint64_t id; // of the message or collective
        uint64_t peer;
        uint64_t stack; // of a call; 0 if it is not known
    };
    union {
        uint64_t function, members, posted_ns, bytes;
    };
    uint32_t track;
    uint8_t kind;
    uint8_t pattern;    // of a collective
    uint16_t kibibytes; // of a received message; the largest number if it is more
};

typedef VEC(struct mpi_action) mpi_action_vec;

// These are called one at a time, though not always on one thread.
struct mpi_action_sink {
    // The actions of one process, in the order of time.
    void (*take)(void *context, uint32_t capture, uint32_t process, const mpi_action_vec *actions);
    // All processes have been handed on up to one moment.
    void (*caught_up)(void *context);
    void *context;
};

bool capture_has_ranks(const struct capture *capture);
void mpi_actions_replay(const struct run *run, struct mpi_action_sink sink);
