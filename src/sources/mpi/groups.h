// The communicators, windows and files that the process has: all are groups of ranks.
//
// All members give a group the same identity without a message between them: it is made of who they
// are, and of how many groups of the same members came before.
#pragma once
#include "agent/word_map.h"
#include "sources/mpi/abi.h"
#include "sources/waits/communication.h"

// Bounds the memory of a program that never uses a tag twice.
#define TAG_CLASSES 4096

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
    bool is_in_step;    // we saw it made, so our counts are those of the other members
    uint64_t late_hash; // after attaching, for bare/late_id.h; else 0
    bool is_inter, is_second_side;
    int rank, size, partners; // partners are the other side's ranks, or else its own
    struct neighbors {
        int count;
        int *ranks; // some may be MPI_PROC_NULL
    } sources, destinations;
    size_t neighbors_bytes; // mapped at sources.ranks; 0 until they are needed
    uint64_t collectives;
    struct published_group published;
    uint32_t unnumbered_receives; // posted, and to be numbered when they complete
    struct word_map channels;
    struct channel *last_channel;
    uint64_t last_channel_key;
};

extern __attribute__((visibility("hidden"))) int mpi_world_rank;

// Tells apart the jobs of one run, where the launcher names them. Never 0.
uint64_t mpi_job_hash(void);

// Forgets all groups, and registers the predefined ones.
void groups_begin(bool in_step);

// NULL if it is not known.
struct group *group_find(enum group_kind kind, mpi_handle handle);
// `model` may be NULL, or a group with the same members.
struct group *group_register(enum group_kind kind, mpi_handle handle, const struct group *model,
                             bool in_step);
void group_forget(struct group *group);

struct channel *group_find_channel(struct group *group, int partner, uint64_t key);

// NULL if there is no such partner. It holds until the next call for this group.
static ALWAYS_INLINE struct channel *group_channel(struct group *group, int partner, int tag)
{
    uint64_t key = (uint64_t)partner * TAG_CLASSES + (unsigned)tag % TAG_CLASSES;
    return group->last_channel && group->last_channel_key == key
               ? group->last_channel
               : group_find_channel(group, partner, key);
}

// False if there is no memory for them.
bool group_find_neighbors(struct group *group);
