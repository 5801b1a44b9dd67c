// Follows the blocks that a process's threads write, reads what is new in them, and recycles them.
#pragma once
#include "recorder/process/process.h"

struct batches;
struct governor;
struct probes;

struct blocks *blocks_new(struct sink *out, struct probes *probes, struct governor *governor,
                          struct batches *batches);
void blocks_free(struct blocks *blocks);

// Takes over the blocks that threads have opened since the last call.
void blocks_adopt(struct sink *out, struct process *process);
// Reads the adopted blocks.
void blocks_read(struct blocks *blocks, struct process *process);
// Both, for when a request depends on the records before it.
void blocks_catch_up(struct blocks *blocks, struct process *process);
void blocks_end_image(struct process *process);
