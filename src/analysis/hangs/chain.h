// The waits that a verdict tells of, and their words.
#pragma once
#include "analysis/hangs/graph.h"
#include "capture/snapshot/verdict.h"

struct chain {
    const struct wait_graph *graph;
    id_vec threads; // each waits for the next, and the last for `end`
    // A thread that waits for nobody who is known, a dead end, or in a cycle the first thread.
    uint32_t end;
    uint64_t stuck_threads; // all that depend on the end
    bool nobody_can_wake;   // every thread of the job waits for another
};

void chain_describe(struct verdict *verdict, const struct chain *chain);
