// Takes what the agent says about Python: collections, callbacks and the names of threads.
#pragma once
#include "recorder/process/process.h"

struct stacks;
struct wire_names;

// Fills in the event, whose time is set, with its arguments in `buffer`. False if the record makes
// no sense.
bool python_event_take(struct sink *out, struct wire_names *names, struct stacks *stacks,
                       struct process *process, struct traced_thread *thread, uint32_t kind,
                       struct bytes payload, struct buffer *buffer, struct event *event);

// From then on, the kernel's name for the thread is ignored.
void python_name_thread(struct sink *out, struct traced_thread *thread, struct bytes name);
