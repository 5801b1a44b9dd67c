#include "sources/mpi/cap.h"

// The rate is a mean over about this time, which spans the steps of a program that calls MPI fast.
#define MEMORY_MS 64

// Calls in gaps count too, so the rate is known throughout.
void slice_cap_check(struct slice_cap *cap, uint64_t now_ticks)
{
    uint64_t price_ticks = CALLS_PER_CHECK * agent.options.slice_price_ticks,
             credit_ticks = SLICE_BURST * agent.options.slice_price_ticks,
             memory_ticks = MEMORY_MS * agent.options.ticks_per_ms,
             ticks = excess(now_ticks, cap->checked_ticks);
    cap->calls = 0;
    cap->checked_ticks = now_ticks;
    cap->debt_ticks = MIN(excess(cap->debt_ticks + price_ticks, ticks), 2 * credit_ticks);
    cap->recent_price_ticks += price_ticks;
    cap->recent_ticks += MIN(ticks, memory_ticks);
    uint64_t percent = MIN(100 * cap->recent_price_ticks / MAX(cap->recent_ticks, 1), UINT32_MAX);
    if (cap->debt_ticks > credit_ticks && percent > LOAD(agent.control->mpi_excess_pct))
        STORE(agent.control->mpi_excess_pct, (uint32_t)percent);
    if (cap->recent_ticks > memory_ticks) {
        cap->recent_price_ticks /= 2;
        cap->recent_ticks /= 2;
    }
}
