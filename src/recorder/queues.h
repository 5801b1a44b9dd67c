// The tracks of the queues on which a process has had devices work.
#pragma once
#include "recorder/state.h"

struct stream *queue_stream(struct recorder *recorder, struct process *process,
                            const struct record_operation *operation);
// The track of the thread with that id, or 0.
uint32_t queue_launcher(struct process *process, int tid);
// When its address space goes away.
void queues_end(struct recorder *recorder, struct process *process);
