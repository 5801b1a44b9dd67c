// The ranks of a launcher pass bytes to each other through files in a folder that they share, since
// kymo sends no MPI message. No rank waits for more than 15 others on each level of the tree.
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "launch/ranks/rank_info.h"

struct rank_tree {
    uint64_t rank, ranks;
    char *prefix;       // of the files
    uint64_t absent_ns; // a rank that has not come by then takes no part
    unsigned rounds;
    bool has_broadcast;
};

// Tells the others that this rank takes part. Close it even on failure.
MUST_USE struct error *rank_tree_open(struct rank_tree *tree, const struct rank_info *rank_info,
                                      const char *prefix, uint64_t patience_ns);
void rank_tree_close(struct rank_tree *tree);

// The part of `count` things that is this rank's begins here, and ends where the next one's begins.
static inline size_t rank_tree_share(const struct rank_tree *tree, uint64_t rank, size_t count)
{
    return (size_t)((__uint128_t)count * rank / tree->ranks);
}

// All ranks call these in the same order, and hand in their own `error`, or NULL.
//
// Afterwards the first rank's `data` has that of all in their order, but for those that failed or
// are absent. The first such failure is its result.
MUST_USE struct error *rank_tree_gather(struct rank_tree *tree, struct buffer *data,
                                        struct error *error);
// Gives all ranks the first one's `data` or error. Only once, and a gather must follow.
MUST_USE struct error *rank_tree_broadcast(struct rank_tree *tree, struct buffer *data,
                                           struct error *error);
