// Which of the runs in one folder count for its predictions.
#pragma once
#include "analysis/summaries/profile.h"

const struct catalog *causal_latest_run(const struct profile *profile);
// The name of a binary with places to speed up that was built anew between the two runs, or NULL.
const char *causal_rebuilt_module(const struct catalog *run, const struct catalog *latest);
// The first run is a baseline, and finds the caches cold: that would give every location a gain.
// So it counts only until there is another. NULL if all count.
const struct catalog *causal_warm_up_run(const struct profile *profile);
