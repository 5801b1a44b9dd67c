// Interrupts each thread as it uses CPU time, by a timer or a perf event, and records its stack.
#pragma once
#include "agent/threads/thread.h"

// Installs the signal handler. Threads are armed as they are adopted.
void sampler_install(void);

// An early first sample lets threads that live for less than a period be sampled too. But a sample
// that comes while an attach holds the thread, or before it sleeps again, would interrupt its call.
enum first_sample { FIRST_SAMPLE_EARLY, FIRST_SAMPLE_LATE };

// Starts sampling the calling thread.
void sampler_arm(struct thread *thread, enum first_sample first);
// A timer fires only on a tick, and so misses a thread whose bursts of work keep step with the
// ticks. Such a thread gets a perf event instead. Call it with signals blocked.
void sampler_check_timer(struct thread *thread, uint64_t cpu_ns);
// Stops sampling a thread, which need not be the calling one.
void sampler_disarm(struct thread *thread);
// Disarms the calling thread while an attach holds it, and drops a sample that is already due.
void sampler_cancel_pending(void);
// Before a sandbox that would not let the calling thread, or any, take the signal.
void sampler_stop(bool for_all_threads);

// Adds the time since `start_ticks` to what sampling has cost.
void sampler_count_cost(uint64_t start_ticks);

bool sampler_sent(const siginfo_t *info);
// The program has set its action for the sampling signal, through libc.
void sampler_note_handler(void);
