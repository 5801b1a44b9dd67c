// A call tree by name, into which one or two profiles are added, for drawing.
#pragma once
#include "analysis/profile.h"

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
// Keeps about that many nodes. The time of the others goes to one stand-in below each parent.
void flame_prune(struct flame *flame, size_t most);
void flame_free(struct flame *flame);
