// How two recordings differ, and so what can be compared between them. Index 0 is the old run.
#pragma once
#include "analysis/summaries/profile.h"

struct comparability {
    text_vec differences;          // sentences
    bool has_samples, has_blocked; // both have
    bool has_same_tracing;         // so a traced function's own time means the same in both
    bool has_same_trigger;         // perf and timers put the kernel's time in different rows
    bool has_same_extent;          // so their wall times say which is faster
    bool has_same_window; // at least as they were asked for, so their rates can be compared
    bool is_cut[2];
    // The most that options of only this run can have cost it, unscaled.
    double own_cost_ns[2];
    bool has_io[2], has_mpi[2], has_gpu[2];
    // What each run's times are multiplied by, for other numbers of ranks and unlike windows.
    double scale[2], tally_scale[2];
};

void comparability_find(struct comparability *comparability, const struct profile *old,
                        const struct profile *new);
void comparability_free(struct comparability *comparability);
