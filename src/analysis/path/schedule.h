// Replays the wait graph with given lengths of work.
//
// Threads that are on the CPU at once share the cores equally. So a span's *demand* is the time
// that it would have taken with a core to itself, as far as the job's own threads were in its way.
#pragma once
#include "analysis/path/graph.h"

// What a track does in one span. It spends the time first, and then waits.
struct step {
    double demand_ns;
    uint32_t lock;  // held during the span, or asked for at its end if it is a wait
    uint32_t fills; // the queue that gets an item as the span begins
    bool needs_core;
    bool waits;
    bool is_wake_up; // spent only if the track has had to wait
};

// One for each span, as the run went. The caller frees them.
struct step *schedule_steps(const struct wait_graph *graph);
// When the run would end.
double schedule_length_ns(const struct wait_graph *graph, const struct step *steps);
