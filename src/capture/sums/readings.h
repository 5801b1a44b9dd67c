// The accumulator's part for counters, and the window's arithmetic that it shares with the rest.
#pragma once
#include "capture/sums/accumulator.h"

void readings_take(struct accumulator *sums, const struct event *event);
// For a counter that stood at `held` before the window began.
void readings_resume(struct accumulator *sums, uint32_t counter, struct held_value held);
// Takes a counter's first reading in an epoch, and its last if the epoch is inside the window.
// Gives what is to be added to the epoch's values, which count gains from the run's start.
double readings_add_epoch(struct accumulator *sums, uint32_t counter, const struct held_value *last,
                          bool is_inside);
// Lets the last values last until their tracks end.
void readings_end(struct accumulator *sums, uint64_t end_ns);

// How much of that time counts.
static ALWAYS_INLINE uint64_t overlap_ns(const struct accumulator *sums, uint64_t track,
                                         uint64_t start_ns, uint64_t end_ns)
{
    start_ns = MAX(start_ns, sums->from_ns);
    end_ns = MIN(end_ns, sums->to_ns);
    return UNLIKELY(sums->totals.pauses.by_track.count)
               ? pauses_recorded_ns(&sums->totals.pauses, sums->catalog, track, start_ns, end_ns)
               : excess(end_ns, start_ns);
}

static inline bool in_range(const struct accumulator *sums, uint64_t ns)
{
    return ns >= sums->from_ns && ns <= sums->to_ns;
}

static inline bool counts_at(const struct accumulator *sums, uint64_t track, uint64_t ns)
{
    return in_range(sums, ns) &&
           pauses_recorded_ns(&sums->totals.pauses, sums->catalog, track, ns, ns + 1);
}
