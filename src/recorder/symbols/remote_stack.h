// Walks the stack of a sleeping thread from outside, without stopping or signalling it.
#pragma once
#include "recorder/process/process.h"

struct remote_walk {
    int tid;
    uint64_t stack_high; // 0 if unknown
    uint64_t innermost;  // an address to put before the walked ones, or 0
    uint64_t fp;         // the frame pointer, if all registers are known; or 0
    uint64_t pc, sp;     // if known; or else
    struct bytes top;    // a copy of the stack from `sp` on, for a thread that has gone on running
    uint64_t labels;     // the address of its struct stack_labels, or 0
    uint64_t frame;      // a frame pointer to begin at
    uint64_t slept_ns;   // unless 0, the stack may be folded as one of that weight
};

struct stacks;

struct remote_unwinder *remote_unwinder_new(struct sink *out, struct stacks *stacks);
void remote_unwinder_free(struct remote_unwinder *unwinder);

// A stack of the catalog, or 0 if the thread's memory cannot be read.
uint32_t remote_stack(struct remote_unwinder *unwinder, struct process *process,
                      const struct remote_walk *walk, bool *cut);
