// One sample of a running thread that nobody else samples, from a perf event. The kernel copies its
// registers and the top of its stack, and the thread gets no signal.
#pragma once
#include "recorder/symbols/remote_stack.h"

// NULL if the system refuses.
struct single_sample *single_sample_request(int tid);
// Fills in where the walk begins, which then refers to the sample. False until there is one.
bool single_sample_read(const struct single_sample *sample, struct remote_walk *walk);
// `sample` may be NULL.
void single_sample_free(struct single_sample *sample);
