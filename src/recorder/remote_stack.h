// Walks the stack of a sleeping thread from outside, without stopping or signalling it.
#pragma once
#include "recorder/state.h"

struct remote_walk {
    int tid;
    uint64_t stack_high; // 0 if unknown
    uint64_t innermost;  // an address to put before the walked ones, or 0
    uint64_t pc, sp;     // if known; or else
    uint64_t frame;      // a frame pointer to begin at
};

// A stack of the catalog, or 0 if the thread's memory cannot be read.
uint32_t remote_stack(struct recorder *recorder, struct process *process,
                      const struct remote_walk *walk, bool *cut);
