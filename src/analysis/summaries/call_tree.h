// One tree for traced calls and samples. A sample hangs below the traced call or region that was
// open, with the part of its stack that lies below the innermost traced function.
#pragma once
#include "analysis/summaries/profile.h"

// What the rows of a function, or of a place in the tree, are made from.
struct call_figures {
    bool traced;
    uint64_t calls, open_tails;
    struct durations durations;
    uint64_t traced_ns, traced_self_ns;
    // From samples. `parked_ns` is the part of `blocked_ns` that comes from parked threads.
    uint64_t samples, cpu_ns, blocked_ns, parked_ns;
    uint64_t self_samples, self_cpu_ns, self_blocked_ns, self_parked_ns;
};

struct call_node {
    uint32_t parent, function, scope;
    uint32_t first_child, next_sibling;
    struct call_figures figures;
};

// Node 0 is above all; its children stand for scopes and have no function. Parents come before
// children.
struct call_tree {
    struct profile profile; // a copy, since views pass on variants that do not last
    VEC(struct call_node) nodes;
    struct map children;      // only while it is built
    VEC(id_vec) traced_nodes; // for each part, by the catalog's node
};

// The tree that all views and exporters share. It is built once.
const struct call_tree *profile_call_tree(const struct profile *profile);

// NULL unless profile_call_tree has built it.
const struct call_tree *profile_call_tree_if_built(const struct profile *profile);

// For a tree that is not to be kept.
void call_tree_build(struct call_tree *tree, const struct profile *profile);
// Without the samples, which is enough for the total times of functions.
void call_tree_build_traced(struct call_tree *tree, const struct profile *profile);
void call_tree_free(struct call_tree *tree);
// Finds or adds it. Below node 0, `function` is a scope.
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t function);
// Whether the node is a hooked call with no traced caller. Samples show better where those were
// made.
bool call_tree_lacks_caller(const struct call_tree *tree, uint32_t index);
// The traced call that the stack hangs below, or 0 if it hangs at the top.
uint32_t call_tree_anchor(const struct call_tree *tree, const struct weighted_stack *stack);

// Visits the nodes below 0, depth first. `enter` says whether to go down. `leave` may be NULL.
void call_tree_walk(const struct call_tree *tree,
                    bool (*enter)(void *, uint32_t node, unsigned depth),
                    void (*leave)(void *, uint32_t node), void *context);

void call_figures_add_stack(struct call_figures *figures, const struct weighted_stack *stack,
                            bool is_innermost);

// Measured where probes saw every call; otherwise CPU time by samples.
uint64_t call_figures_total_ns(const struct call_figures *figures,
                               const struct known_function *function);
uint64_t call_figures_self_ns(const struct call_figures *figures,
                              const struct known_function *function);

// From `calls` to `partial`, as the functions view has them.
void call_figures_add_columns(struct table *table);
void call_figures_put(struct table *table, const struct call_figures *figures,
                      const struct known_function *function);
