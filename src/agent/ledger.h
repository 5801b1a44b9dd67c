// One thread's account of the delays of causal profiling. It is pure arithmetic, on ticks.
//
// Samples come in lumps, which must not be charged to threads that synchronize more often than they
// are sampled. So a thread's time is cut into *segments* at its synchronizing calls. Up to a
// segment's first sample, it earns by how often such first samples have hit the selection after the
// same call; from there on, by each sample.
#pragma once
#include "bare/compiler.h"

#define SEGMENT_CLASSES 64

struct ledger {
    uint64_t had_ticks; // delays that it has had, or is excused from
    uint32_t selection, segment_class;
    bool segment_is_sampled;
    struct first_samples {
        uint32_t count, hits;
    } classes[SEGMENT_CLASSES];
};

static inline uint64_t ledger_owed(const struct ledger *ledger, uint64_t delay_ticks)
{
    return excess(delay_ticks, ledger->had_ticks);
}

static inline void ledger_select(struct ledger *ledger, uint32_t selection)
{
    if (ledger->selection != selection)
        *ledger = (struct ledger){ledger->had_ticks, selection, ledger->segment_class,
                                  ledger->segment_is_sampled};
}

static inline void ledger_begin_segment(struct ledger *ledger, uint64_t site_hash)
{
    ledger->segment_class = site_hash % SEGMENT_CLASSES;
    ledger->segment_is_sampled = false;
}

// Time that was spent in the selection is not this thread's to wait for.
static inline void ledger_earn(struct ledger *ledger, uint64_t ticks, uint32_t speedup_pct)
{
    ledger->had_ticks += ticks * speedup_pct / 100;
}

// It has run for `ticks` since the last sample, or the segment's start.
static inline void ledger_run(struct ledger *ledger, uint64_t ticks, uint32_t speedup_pct)
{
    const struct first_samples *first = &ledger->classes[ledger->segment_class];
    if (first->hits)
        ledger_earn(ledger, ticks * first->hits / first->count, speedup_pct);
}

// The same, up to a sample.
static inline void ledger_sample(struct ledger *ledger, uint64_t ticks, bool hits,
                                 uint32_t speedup_pct)
{
    if (ledger->segment_is_sampled) {
        ledger_earn(ledger, hits ? ticks : 0, speedup_pct);
        return;
    }
    ledger->segment_is_sampled = true;
    ledger->classes[ledger->segment_class].count++;
    ledger->classes[ledger->segment_class].hits += hits;
    ledger_run(ledger, ticks, speedup_pct);
}

// Whoever woke it had had its delays first. But a wait cannot make up for more than it lasted.
static inline void ledger_woken(struct ledger *ledger, uint64_t waited_ticks, uint64_t delay_ticks)
{
    ledger->had_ticks += MIN(waited_ticks, ledger_owed(ledger, delay_ticks));
}
