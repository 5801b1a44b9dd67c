// Finds a run's steps: the visits to a progress point, the calls of a region, or the rounds of a
// collective that repeats. They are those of one thread, since ranks keep in step with each other.
#pragma once
#include "analysis/summaries/profile.h"

// On the run's clock.
struct step_times {
    uint64_t start_ns, end_ns;
    uint64_t number; // from 1. An estimate if the series has gaps
};

struct step_series {
    VEC(struct step_times) items;    // in the order of time. Empty if the run has no steps
    const struct profile_part *part; // with `track`, the thread that marks them
    const struct capture *capture; // the part's, or its excerpt if that thread has too many events
    bool has_gaps;                 // so only some of the steps are known
    uint32_t track;
    uint32_t function;  // of the profile: the point, region or collective
    uint64_t per_item;  // steps; more than 1 where there are too many to keep apart
    uint64_t median_ns; // of an item
};

void step_series_find(struct step_series *series, const struct profile *profile);
// Replays the series' capture, or as much of it as the report's time range needs.
void step_series_replay(const struct step_series *series, const uint32_t *groups,
                        struct event_sink sink);
// Whether anything in the run has the name that --steps gives.
MUST_USE struct error *steps_check_choice(const struct profile *profile);

static inline uint64_t step_ns(const struct step_times *step)
{
    return step->end_ns - step->start_ns;
}
