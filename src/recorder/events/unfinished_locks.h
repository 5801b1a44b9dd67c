// Adds a wait for a lock that never ended to the tallies of locks, which the agent updates only at
// a wait's end.
#pragma once
#include "recorder/process/process.h"

// For a thread that has ended in that wait, at `end_ns`. Other kinds of waits are ignored.
void lock_count_unfinished(struct sink *out, struct process *process, const struct wait *wait,
                           uint32_t stack, uint64_t end_ns);
