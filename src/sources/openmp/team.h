// What a thread does for OpenMP, whichever runtime reports it. A thread *works* in a region's own
// code and in its tasks; the rest of the region's time it waits.
#pragma once
#include "agent/events/spans.h"
#include "sources/openmp/team_waits.h"

#define OPENMP_NAME(text) CONSTANT_NAME(NAME_OPENMP, text)

// Each `address` lies in the code of the directive.
//
// The thread that starts a region brackets it with these, and so takes in the final barrier.
// `team_number` is from team_number_for, and the same for all its threads.
void region_begin(struct thread *thread, uint64_t address, unsigned team_number);
void region_end(struct thread *thread);

// On each thread of the team. A thread still runs the region's tasks after its implicit task has
// ended.
void implicit_task_begin(struct thread *thread, uint64_t address, unsigned team_number,
                         unsigned number, unsigned threads);
void implicit_task_end(struct thread *thread);

void task_made(struct thread *thread);
void task_begin(struct thread *thread, uint64_t address);
void task_end(struct thread *thread);

void synchronization_begin(struct thread *thread, arena_ref name, enum team_wait awaits,
                           uint64_t caller);
void synchronization_end(struct thread *thread);

// Takes a wait that has just ended off the thread's time of work.
void team_count_lock_wait(struct thread *thread, uint64_t ticks);
