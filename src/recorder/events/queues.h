// The tracks of a process's GPU queues.
#pragma once
#include "recorder/process/process.h"

struct wire_names;

// The stream of the operation's queue. A new queue gets its track.
struct stream *queue_stream(struct sink *out, struct wire_names *names, struct process *process,
                            const struct record_operation *operation);
// The track of the thread with that id, or 0.
uint32_t queue_launcher(struct process *process, int tid);
// Counts as lost the operations that the device had not reported yet.
void queues_end_image(struct sink *out, struct process *process);
