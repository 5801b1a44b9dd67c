// What a flame graph draws: the call trees of one or two profiles, merged by name and pruned.
#pragma once
#include "analysis/summaries/call_tree.h"

enum flame_measure { FLAME_CPU, FLAME_BLOCKED, FLAME_TRACED, FLAME_MEASURES };

struct flame_node {
    uint32_t parent, name, module;
    bool is_own;
    uint64_t self_ns[2][FLAME_MEASURES]; // of each profile
};

// Node 0 is the root. Parents come before children.
struct flame {
    VEC(struct flame_node) nodes;
    struct strings names;
    struct map children;
};

// `side` is 0 or 1.
void flame_add(struct flame *flame, const struct profile *profile, unsigned side);
// There is a flame for each of the tree's scopes.
void flames_add_by_scope(struct flame *flames, const struct call_tree *tree);
// Adds to the first measure. The functions are the profile's, outermost first.
void flame_add_stack(struct flame *flame, const struct profile *profile, const id_vec *functions,
                     uint64_t ns);
// Adds the other's nodes without their times. The caller frees the result: each one's new number.
uint32_t *flame_add_shape(struct flame *flame, const struct flame *other);
// Keeps about that many nodes. The time of the others goes to one stand-in below each parent.
void flame_prune(struct flame *flame, size_t most);
void flame_free(struct flame *flame);
