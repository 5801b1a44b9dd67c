// Keeps MPI's slices under the overhead cap. A message can be matched only if both of its ends have
// slices, so a thread does not decide by itself. It tells the recorder what its slices would cost,
// and that sets the gaps for the whole node, by the calendar.
#pragma once
#include "agent/events/spans.h"

#define CALLS_PER_CHECK 256

struct slice_cap {
    uint32_t calls;
    uint32_t calls_in_gap; // the one that ends at `gap_end_ticks`
    uint64_t gap_end_ticks;
    uint64_t checked_ticks, debt_ticks;
    uint64_t recent_price_ticks, recent_ticks;
};

void slice_cap_check(struct slice_cap *cap, uint64_t now_ticks);

// For every call that would have a slice.
static ALWAYS_INLINE void slice_cap_count(struct slice_cap *cap, uint64_t now_ticks)
{
    if (UNLIKELY(++cap->calls == CALLS_PER_CHECK))
        slice_cap_check(cap, now_ticks);
}

// Whether a call that begins now is only tallied.
static ALWAYS_INLINE bool slice_cap_is_in_gap(struct slice_cap *cap, uint64_t now_ticks)
{
    uint64_t end_ticks = LOAD(agent.control->mpi_gap_end_ticks);
    if (now_ticks >= end_ticks || now_ticks < LOAD(agent.control->mpi_gap_start_ticks))
        return false;
    if (UNLIKELY(cap->gap_end_ticks != end_ticks)) {
        cap->gap_end_ticks = end_ticks;
        cap->calls_in_gap = 0;
    }
    return cap->calls_in_gap >= MPI_CALLS_AFTER_STRETCH;
}
