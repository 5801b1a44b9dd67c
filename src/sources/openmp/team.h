// What a thread does for OpenMP, whichever runtime reports it. A thread *works* in a region's own
// code and in its tasks; the rest of the region's time it waits.
#pragma once
#include "agent/spans.h"
#include "sources/pthread/locks.h"

// `address` lies in the code of the directive.
arena_ref openmp_region_name(uint64_t address);
arena_ref openmp_task_name(uint64_t address);
#define OPENMP_NAME(text) CONSTANT_NAME(NAME_OPENMP, text)

// The thread that starts a region brackets it with these, and so takes in the final barrier.
void region_begin(struct thread *thread, arena_ref region);
void region_end(struct thread *thread);

// On each thread of the team. A thread still runs the region's tasks after its share has ended.
void share_begin(struct thread *thread, arena_ref region, unsigned number, unsigned threads);
void share_end(struct thread *thread);

void task_begin(struct thread *thread, arena_ref task);
void task_end(struct thread *thread);

void synchronization_begin(struct thread *thread, arena_ref name);
void synchronization_end(struct thread *thread);

// `lock` is any number that identifies it.
void openmp_lock_wanted(struct thread *thread, enum lock_kind kind, uint64_t lock, uint64_t caller);
void openmp_lock_acquired(struct thread *thread, uint64_t lock);
void openmp_lock_released(enum lock_kind kind, uint64_t lock);
