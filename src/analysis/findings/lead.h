// Where to look for what a finding says: on which thread, at what time, and in which stacks.
#pragma once
#include "analysis/findings/evidence.h"
#include "analysis/summaries/flame.h"

struct lead {
    const struct graph_track *track; // with the greatest charge, or NULL
    bool is_alone;                   // most of the cost is charged to that
    uint64_t from_ns, to_ns;         // on the run's clock; both 0 if no stretch is known
};

// This may read the events of one thread.
struct lead lead_find(const struct evidence *evidence, const struct finding *finding);
// Adds a time at the stack of that row of work.
void lead_add_stack(struct flame *flame, const struct work *work, uint32_t row, double ns);
