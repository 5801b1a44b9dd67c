// The communicators, windows and files that the process has: all are groups of ranks.
//
// All members give a group the same identity without a message between them: it is made of who they
// are, and of how many groups of the same members came before.
#pragma once
#include "agent/word_map.h"
#include "sources/mpi/abi.h"

enum group_kind { GROUP_COMMUNICATOR, GROUP_WINDOW, GROUP_FILE, GROUP_KINDS };

// The messages to and from one partner with one tag. MPI keeps those in order, so counting them
// gives a message the same number at both ends.
struct channel {
    uint32_t sent, received;
    int world_rank; // of the partner; negative if it is of another job
};

struct group {
    struct group *next_spare;
    enum group_kind kind;
    mpi_handle handle;
    uint64_t members_hash, id;
    bool is_in_step; // we saw it made, so our counts are those of the other members
    bool is_inter;
    int rank, size, partners;  // partners are the other side's ranks, or else its own
    int sources, destinations; // neighbours; negative until they are needed
    uint64_t collectives;
    uint32_t unnumbered_receives; // posted, and to be numbered when they complete
    struct word_map channels;
};

extern __attribute__((visibility("hidden"))) int mpi_world_rank;

// Forgets all groups, and registers the predefined ones.
void groups_begin(bool in_step);

// NULL if it is not known.
struct group *group_find(enum group_kind kind, mpi_handle handle);
// `model` may be NULL, or a group with the same members.
struct group *group_register(enum group_kind kind, mpi_handle handle, const struct group *model,
                             bool in_step);
void group_forget(struct group *group);

// NULL if there is no such partner. It holds until the next call for this group.
struct channel *group_channel(struct group *group, int partner, int tag);
void group_count_neighbors(struct group *group);
