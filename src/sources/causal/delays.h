// Inserts the delays of causal profiling; see wire/causal.h. Call these only if `causal_page`.
#pragma once
#include "agent/patching/hook.h"
#include "agent/sampling/stack.h"
#include "wire/causal.h"

// NULL unless experiments are made.
extern __attribute__((visibility("hidden"))) struct causal_page *causal_page;

// Before a call that may wake another thread: executes all the delays that this one owes.
void delays_settle(void);
// After that call; see account.h. `site` tells the calls of a thread apart.
void delays_begin_segment(uint64_t site);

// Does both of the above. A progress point wakes nobody, so short delays are left for later.
void delays_at_progress_point(uint64_t site);

// Around a time in which the thread waits for others, asleep or spinning. They do not nest.
void delays_wait_begin(void);
void delays_wait_end(uint64_t site);
// Instead of delays_wait_end, if no other thread ended the wait.
void delays_wait_cancel(void);

// Calls the hook's original as such a wait.
long delays_call(const struct hook *hook, const long *words, uint64_t site);

// The thread's clock, less its delays.
uint64_t delays_virtual_ticks(void);

static ALWAYS_INLINE void delays_before_wake(uint64_t site)
{
    if (UNLIKELY(causal_page)) {
        delays_settle();
        delays_begin_segment(site);
    }
}
