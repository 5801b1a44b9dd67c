// Whom a thread waits for in a call of MPI, torch.distributed or NCCL.
#pragma once
#include "analysis/hangs/job.h"

enum rank_cause {
    CAUSE_PEER,        // which is to send or receive the message; no process if it is not known
    CAUSE_ANY_PEER,    // of the group
    CAUSE_IN_FLIGHT,   // the peer is in the matching call
    CAUSE_ABSENT,      // the group's members that are furthest behind
    CAUSE_GONE,        // its members that have ended
    CAUSE_UNKNOWN,     // its members that are in no snapshot
    CAUSE_MISMATCH,    // its members disagree
    CAUSE_ALL_PRESENT, // and yet the collective does not end
};

struct rank_wait {
    enum rank_cause cause;
    enum need_kind kind;
    uint32_t group, process;
    int64_t peer, tag; // of a message
    uint64_t number;   // of a collective, or of a queued message
    uint64_t since_ns;
    bool is_queued; // it is the GPU that waits, whatever the thread does
};

static inline bool rank_wait_is_unseen(const struct rank_wait *wait)
{
    return wait && wait->cause == CAUSE_ANY_PEER && wait->tag == TAG_UNSEEN;
}

struct rank_waits {
    VEC(struct rank_wait) items;
    bool needs_any;
};

// The open sends and receives of all threads.
struct open_messages {
    struct map by_ends, ids;
};

void open_messages_list(struct open_messages *messages, const struct job *job);
void open_messages_free(struct open_messages *messages);

// Replaces the content of `waits`. Requests that seem to be complete are left out.
void rank_waits_of(struct rank_waits *waits, struct job *job, const struct open_messages *messages,
                   uint32_t thread);
