// Names generated code from /tmp/perf-PID.map, which runtimes write for perf.
#pragma once
#include "recorder/process/process.h"

struct frames;

struct jit *jit_new(struct sink *out, struct frames *frames);
void jit_free(struct jit *jit);

// The location of an address outside every module. It has no name until the image ends.
// 0 for a rare address beyond the bound.
uint32_t jit_location(struct jit *jit, struct process *process, uint64_t address);
// Reads the map, and names the image's locations.
void jit_end_image(struct jit *jit, struct process *process);
