// Reads all that is new in a process's arena: its requests, its header and its blocks.
#pragma once
#include "recorder/process/process.h"

struct blocks;
struct governor;
struct ranks;
struct requests;

struct drain *drain_new(struct sink *out, struct ranks *ranks, struct governor *governor,
                        struct blocks *blocks, struct requests *requests);
void drain_free(struct drain *drain);

void drain_process(struct drain *drain, struct process *process);
// After the last drain of the image.
// Whether it has sent a request, or has gone on to a new block.
bool drain_is_awaited(const struct process *process);
void drain_end_image(struct process *process);
