// Turns causal experiments into predictions.
#pragma once
#include "analysis/causal/estimate.h"
#include "analysis/summaries/profile.h"

// For one location, point and speed-up.
struct prediction {
    uint64_t speedup_pct;
    struct estimate estimate;
    cost_pair_vec pairs;
    real_vec runs; // end to end
};

struct causal_curve {
    const char *location, *point;
    bool is_latency, leads;
    VEC(const char *) wrappers;         // that only call it, so the same holds for them
    VEC(struct prediction) predictions; // by rising speed-up
    struct estimate overall;            // from all its experiments
    double score;                       // the gain for each unit of speed-up
};

struct causal_analysis {
    VEC(struct causal_curve) curves; // the leading point's first, and then by score
    uint64_t experiments, experiments_ns, whole_runs;
    bool is_end_to_end;
};

void causal_analyze(struct causal_analysis *analysis, const struct profile *profile);
void causal_analysis_free(struct causal_analysis *analysis);

// Speeding it up makes the program slower, beyond doubt.
bool curve_is_harmful(const struct causal_curve *curve);
// How many times as many experiments the best locations need; at most 1 if there are enough.
double causal_need(const struct causal_analysis *analysis);
// Why there are no predictions, or why they are in doubt, and what to do.
void causal_add_notes(const struct profile *profile, text_vec *notes);

#define CAUSAL_WANTED_MARGIN 0.05
