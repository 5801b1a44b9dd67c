// Interrupts each thread as it uses CPU time, by a timer or a perf event, and records its stack.
#pragma once
#include "agent/thread.h"

// Installs the signal handler. Threads are armed as they are adopted.
void sampler_install(void);

// On the thread itself.
void sampler_arm(struct thread *thread);
// From any thread.
void sampler_disarm(struct thread *thread);

bool sampler_sent(const siginfo_t *info);
