// Interrupts each thread as it uses CPU time, by a timer or a perf event, and records its stack.
#pragma once
#include "agent/thread.h"

// Installs the signal handler. Threads are armed as they are adopted.
void sampler_install(void);

// Early gives threads shorter than one period their fair chance. But a sample that comes while an
// attach holds the thread would interrupt the call that it was sleeping in.
enum first_sample { FIRST_SAMPLE_EARLY, FIRST_SAMPLE_AFTER_PERIOD };

// On the thread itself.
void sampler_arm(struct thread *thread, enum first_sample first);
// From any thread.
void sampler_disarm(struct thread *thread);

bool sampler_sent(const siginfo_t *info);
