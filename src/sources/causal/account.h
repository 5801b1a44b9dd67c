// One thread's local delay count, as in Coz: the thread owes a pause for as much as the job's
// global delay count is ahead of it. It is pure arithmetic, on ticks.
//
// Samples come in lumps, which must not be charged to threads that synchronize more often than they
// are sampled. So a thread's time is cut into *segments* at its synchronizing calls. Up to a
// segment's first sample, the thread is credited by how often such first samples have hit the
// selected code after the same call; from there on, by each sample.
#pragma once
#include "bare/compiler.h"

#define SEGMENT_CLASSES 64

struct delay_account {
    uint64_t local_delay_ticks; // delays that the thread has executed, or is credited with
    uint32_t selection, segment_class;
    bool segment_is_sampled;
    struct first_samples {
        uint32_t count, hits;
    } classes[SEGMENT_CLASSES];
};

static inline uint64_t account_owed(const struct delay_account *account, uint64_t delay_ticks)
{
    return excess(delay_ticks, account->local_delay_ticks);
}

static inline void account_select(struct delay_account *account, uint32_t selection)
{
    if (account->selection != selection)
        *account = (struct delay_account){.local_delay_ticks = account->local_delay_ticks,
                                          .selection = selection,
                                          .segment_class = account->segment_class,
                                          .segment_is_sampled = account->segment_is_sampled};
}

static inline void account_begin_segment(struct delay_account *account, uint64_t site_hash)
{
    account->segment_class = site_hash % SEGMENT_CLASSES;
    account->segment_is_sampled = false;
}

// The thread that runs the selected code skips the delay that this causes the others.
static inline void account_credit(struct delay_account *account, uint64_t ticks,
                                  uint32_t speedup_pct)
{
    account->local_delay_ticks += ticks * speedup_pct / 100;
}

// The thread has run for `ticks` since its last sample, or since the segment's start.
static inline void account_run(struct delay_account *account, uint64_t ticks, uint32_t speedup_pct)
{
    const struct first_samples *first = &account->classes[account->segment_class];
    if (first->hits)
        account_credit(account, ticks * first->hits / first->count, speedup_pct);
}

// The same, where that time ends in a sample. `hits`: the sample is in the selected code.
static inline void account_sample(struct delay_account *account, uint64_t ticks, bool hits,
                                  uint32_t speedup_pct)
{
    if (account->segment_is_sampled) {
        account_credit(account, hits ? ticks : 0, speedup_pct);
        return;
    }
    account->segment_is_sampled = true;
    account->classes[account->segment_class].count++;
    account->classes[account->segment_class].hits += hits;
    account_run(account, ticks, speedup_pct);
}

// The waker executed its delays first, so the woken thread skips them, up to the wait's length.
static inline void account_woken(struct delay_account *account, uint64_t waited_ticks,
                                 uint64_t delay_ticks)
{
    account->local_delay_ticks += MIN(waited_ticks, account_owed(account, delay_ticks));
}
