// Compares a run's slow steps with its usual ones, by what lay on the critical path in each.
#pragma once
#include "analysis/steps/marks.h"

// The function that took longer than it does in a usual step.
struct step_cause {
    uint32_t function; // of the profile; 0 if none explains enough
    uint64_t extra_ns; // with its callees
    uint64_t usual_ns; // in one usual step
};

struct step_verdict {
    bool has_late_rank;
    uint64_t late_rank;
    struct step_cause cause; // only of a slow step
};

struct steps {
    struct step_series series;
    struct step_verdict *verdicts; // one for each item of the series
    // The slow steps together, without the first, which may only have warmed something up.
    uint64_t slow_count, slow_ns;
    struct step_cause cause;
    uint64_t cost_ns; // its extra time, with that in the steps that fall into gaps
};

// Made when it is first asked for. The run's clocks must have been aligned.
const struct steps *profile_steps(const struct profile *profile);

static inline bool step_is_slow(const struct step_series *series, const struct step_times *step)
{
    return 2 * step_ns(step) > 3 * series->median_ns;
}
