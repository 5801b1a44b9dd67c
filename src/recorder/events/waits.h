// Turns the waits that agents report into events, with their wakers as tracks.
#pragma once
#include "recorder/process/process.h"

struct stacks;

// False if the record makes no sense.
bool waits_take(struct sink *out, struct stacks *stacks, struct process *process,
                struct traced_thread *thread, struct bytes payload, uint64_t reported_ns);
// Takes the sums that the thread has left in the arena.
void waits_end_thread(struct sink *out, struct process *process, struct traced_thread *thread);
