// Begins and ends the recording of threads: as they are created, first seen, or attached to.
#pragma once
#include "agent/threads/thread.h"

// For a thread that was running before the session began. Gives the signal mask that it needs
// instead of `mask`.
uint64_t thread_adopt_running(uint64_t mask, uintptr_t stack_low, uintptr_t stack_high);
// Runs a short task of the agent's on a new thread, which is no part of the recording.
bool thread_start_unrecorded(void (*task)(void));

// Stops recording the calling thread, which is about to lose the clock; and takes that back.
void thread_abandon(void);
void thread_resume(void);

// Records what the kernel has counted for the calling thread, or for the process.
void thread_report_usage(struct thread *thread, enum usage_scope scope);
