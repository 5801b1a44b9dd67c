// What ties an epoch to the others: all that began before it and ended in it, and all that is open
// at its end. With the epochs' totals, that gives the sums of any row of epochs exactly, and lets
// an accumulator go on from any epoch's end.
#pragma once
#include "capture/sums/accumulator.h"
#include "capture/track_nesting.h"

struct edge_counter {
    uint32_t id;
    bool was_read; // in this epoch
    struct held_value held;
};

struct edge_stack {
    uint64_t key;
    struct suspended suspended;
};

struct edges {
    struct totals paths; // only the nodes that the rest refers to, without sums; and all pauses
    struct crossings crossings;
    VEC(struct edge_counter) counters;
    VEC(struct track_nesting) tracks;
    VEC(struct edge_stack) stacks; // of coroutines and fibers
    number_vec demoted;
    bool has_stopped;
    bool is_split; // some call at the end has had other pieces than one that is open
};

// Tracks that have ended before `end_ns` are left out, unless they have something to tell.
void edges_take(struct edges *edges, const struct accumulator *sums, uint64_t end_ns);
void edges_free(struct edges *edges);

void edges_encode(const struct edges *edges, uint64_t end_ns, struct buffer *out);
// Free them even if `in` fails.
void edges_decode(struct edges *edges, const struct catalog *catalog, uint64_t end_ns,
                  struct cursor *in);

// Adds an epoch to an accumulator that has the pauses up to its end, and has taken the epochs
// before. Without `totals`, the epoch lies behind the window. Their counters are changed.
void accumulator_add_epoch(struct accumulator *sums, const struct edges *edges,
                           struct totals *totals);
// Opens the calls of the edges in an accumulator that has none open.
void accumulator_resume_calls(struct accumulator *sums, const struct edges *edges);
// Calls `visit` for each call that is open or suspended. One with an open piece `is_running`.
void nesting_each_slice(struct nesting *nesting,
                        void (*visit)(void *context, struct slice *slice, bool is_running),
                        void *context);
