// Runs the experiments of causal profiling; see wire/causal.h.
//
// They come in pairs, a speed-up and a baseline in random order, so that drift cancels. Each begins
// and ends at a visit of a progress point, after the program has had time to settle. End to end, a
// whole run is one experiment.
#pragma once
#include "recorder/state.h"

// These do nothing unless the recording is causal.
void experiments_begin(struct recorder *recorder);
void experiments_take_stack(struct recorder *recorder, uint32_t stack, uint64_t ns);
// Gives the time at which it wants to be called again.
uint64_t experiments_step(struct recorder *recorder);
// After all stacks have their names.
void experiments_end(struct recorder *recorder);
