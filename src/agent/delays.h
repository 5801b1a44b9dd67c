// Inserts the delays of causal profiling; see wire/causal.h. Call these only if `agent.causal`.
#pragma once
#include "agent/hook.h"
#include "agent/stack.h"

void delays_adopt(struct thread *thread);

// Before a call that may wake another thread: has all the delays that this one owes.
void delays_settle(void);
// After it. `site` tells the calls of a thread apart.
void delays_go_on(uint64_t site);

// Both at a progress point. That wakes nobody, so a short debt can wait.
void delays_mark(uint64_t site);

// Around a time in which it waits for other threads, asleep or spinning. They do not nest.
void delays_wait_begin(void);
void delays_wait_end(uint64_t site);
// It turned out not to be such a wait.
void delays_wait_cancel(void);

// Both around a blocking call.
long delays_call(const struct hook *hook, const long *words, uint64_t site);

// On the private stack. It records the sample, unless the thread was waiting.
void delays_take_sample(const struct stack_event *event);

uint64_t delays_virtual_ticks(void);

static ALWAYS_INLINE void delays_pass(uint64_t site)
{
    if (UNLIKELY(agent.causal)) {
        delays_settle();
        delays_go_on(site);
    }
}
