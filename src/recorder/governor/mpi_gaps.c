#include "recorder/governor/mpi_gaps.h"

// A short run has a stretch at least this often within its age. A gap outlasts the calls that
// caused it, so it must stay short.
#define CYCLES_IN_AGE 16
#define LONGEST_CYCLE_NS (600 * NS_PER_MS)

static uint64_t ticks_at(const struct timebase *time, uint64_t ns)
{
    return time->latest.ticks +
           (uint64_t)(((__uint128_t)excess(ns, time->latest.ns) << 32) / time->latest.slope);
}

uint64_t mpi_gaps_update(uint64_t *gap_end_ns, struct sink *out, struct control_page *page)
{
    uint64_t ns = sink_now_ns(out);
    if (ns < *gap_end_ns)
        return *gap_end_ns;
    uint32_t percent = LOAD(page->mpi_excess_pct) ? EXCHANGE(page->mpi_excess_pct, 0) : 0;
    if (percent <= 100)
        return UINT64_MAX;
    struct calendar_plan plan = calendar_plan_for(
        100.0 / percent, MIN((ns - out->time.origin.ns) / CYCLES_IN_AGE, LONGEST_CYCLE_NS));
    uint64_t offset_ns = fact_value(out->catalog, FACT_CALENDAR_NS) - out->time.origin.ns;
    struct stretch gap = {.start_ns = ns}, next;
    while ((next = calendar_next_stretch(plan, offset_ns, gap.start_ns)).start_ns == gap.start_ns)
        gap.start_ns = next.end_ns;
    *gap_end_ns = gap.end_ns = next.start_ns;
    STORE(page->mpi_gap_start_ticks, ticks_at(&out->time, gap.start_ns));
    STORE(page->mpi_gap_end_ticks, ticks_at(&out->time, gap.end_ns));
    detail_budget_note_mpi_gap(&out->writer.detail, gap);
    return gap.end_ns;
}
