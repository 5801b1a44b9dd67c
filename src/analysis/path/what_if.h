// What a change would gain. The graph is replayed with changed work: each wait lasts until its
// waker comes, a barrier until all have come, a lock or a queue's next item goes to whoever asks
// first, and the threads of a node share the cores that it had.
#pragma once
#include "analysis/path/graph.h"

// Any member may be left out. Changes combine.
struct what_if {
    // The chosen work. Without either, it is all work.
    bool (*chooses)(const void *context, const struct activity *activity);
    const bool *spans; // for each of the graph's
    // The share of the chosen work that is saved: 1 removes it, and -1 doubles it.
    double saving;
    // These tracks share what is left of the chosen work evenly, from each barrier to the next, and
    // from the last to their end. For each of the graph's tracks.
    const bool *levelled;
    // Waits that no longer happen. It is also asked about summed waits, without times.
    bool (*drops)(const void *context, const struct graph_wait *wait);
    bool has_free_transfers;
    const void *context;
};

// After this, several threads may ask for gains at once.
void what_if_prepare(const struct wait_graph *graph);
// The wall time that it would gain; 0 if it would lose some. A replay takes up to 0.1 s.
uint64_t what_if_gain_ns(const struct wait_graph *graph, const struct what_if *change);
