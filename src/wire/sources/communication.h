// What MPI, torch.distributed and NCCL publish, so that the recorder can tell who waits for whom:
// each thread's open call, and how many collectives the process has entered in each group.
//
// Both kinds of records are on lists in the arena's header. They stay there, and are used again.
#pragma once
#include "bare/communication.h"
#include "wire/arena.h"

// One thing that a call waits for.
struct wire_need {
    arena_ref group;
    uint32_t kind; // an enum need_kind
    int32_t peer;  // a rank in the group, or PEER_ANY
    int32_t tag;
    uint64_t number; // of a collective in its group, or the identity of a message; 0 if unknown
};

// Twice what an exchange of halos with 26 neighbours and two fields takes.
#define RECENT_MESSAGES 256u

struct wire_call {
    struct arena_node node;
    uint32_t thread_serial; // 0 while the record is free
    arena_ref name;
    uint64_t since_ticks;     // 0 outside a call, and outside a loop of polls
    uint64_t polled_ticks;    // of a recent failed poll, if it is such a loop
    uint64_t completed_ticks; // when a message or a collective last completed
    arena_ref needs;          // an array of struct wire_need
    uint32_t need_count;
    uint32_t needs_any; // and not all of them
    // Nobody can ask MPI which requests of an MPI_Waitall are complete. These messages tell it: a
    // ring of those that the thread has sent, and of those that it has received.
    uint32_t message_count;
    uint64_t messages[RECENT_MESSAGES];
};

// What all members must agree on.
struct wire_collective {
    arena_ref name; // 0 if it is not known
    int32_t root;   // negative if it has none
    uint64_t count; // of elements; 0 where the members may differ
};

// Collectives that do not synchronize let a member run ahead of a mismatch, but seldom far.
#define RECENT_COLLECTIVES 8u

struct wire_group {
    struct arena_node node;
    uint64_t id;            // the same in all members; 0 while it is being filled in
    uint64_t entered;       // collectives
    uint64_t ticks;         // when the last was entered; only with GROUP_QUEUES
    uint64_t parent;        // the id of a channel's group
    arena_ref name;         // 0 if it has none
    uint32_t flags;         // see bare/communication.h
    uint32_t rank, size;    // the size is 0 for a whole job that is still starting
    uint32_t first_peer;    // an intercommunicator numbers its two sides one after the other
    uint32_t peer;          // the other end of a channel, in its group
    uint32_t thread_serial; // that entered the last; only with GROUP_QUEUES
    struct wire_collective recent[RECENT_COLLECTIVES]; // by number
};
