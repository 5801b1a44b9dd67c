// Opens slices for the Python calls that a thread was in before they could be traced.
#pragma once
#include "recorder/process/process.h"

struct blocks;
struct wire_names;

// `text` is a struct running_calls. Blocks are read first if its thread is not known yet.
void running_calls_take(struct sink *out, struct wire_names *names, struct blocks *blocks,
                        struct process *process, uint64_t ticks, struct bytes text);
// Names a thread that was there before the attach. `text` is a struct running_thread.
void running_thread_take(struct sink *out, struct blocks *blocks, struct process *process,
                         struct bytes text);
