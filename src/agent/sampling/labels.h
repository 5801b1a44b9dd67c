// Frames that a source puts into its thread's stacks, for what has no function of its own.
#pragma once
#include "agent/threads/thread.h"

// The frame goes below the native one that holds `address` in its part of the stack.
static inline void stack_label_push(struct thread *thread, arena_ref name, uintptr_t address)
{
    struct stack_labels *labels = &thread->labels;
    if (labels->count < MAX_STACK_LABELS)
        labels->labels[labels->count] =
            (struct stack_label){.word = named_frame(name, 0), .address = address};
    SIGNAL_FENCE();
    labels->count++;
}

// A new session begins without labels, since their names were in the last one's arena.
static inline void stack_label_pop(struct thread *thread)
{
    thread->labels.count -= thread->labels.count != 0;
}
