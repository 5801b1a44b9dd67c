// A word of a walked stack is the address of an instruction, or else a frame that has no machine
// code of its own: a Python function at a line, or a source's label.
#pragma once
#include "wire/arena.h"

#define FRAME_IS_NAMED (UINT64_C(1) << 63)

static inline uint64_t named_frame(arena_ref name, uint32_t line)
{
    return FRAME_IS_NAMED | (uint64_t)name << 32 | line;
}

static inline bool frame_is_named(uint64_t word)
{
    return word & FRAME_IS_NAMED;
}

static inline arena_ref named_frame_name(uint64_t word)
{
    return (arena_ref)((word & ~FRAME_IS_NAMED) >> 32);
}

static inline uint32_t named_frame_line(uint64_t word)
{
    return (uint32_t)word;
}

// While it is pushed, its thread's stacks have this frame below the native one that holds `address`
// in its part of the stack.
struct stack_label {
    uint64_t word, address;
};

#define MAX_STACK_LABELS 32

// What a thread adds to its stacks. The recorder reads it too, for a thread that sleeps.
struct stack_labels {
    uint64_t count;                              // may be more than there is room for
    struct stack_label labels[MAX_STACK_LABELS]; // outermost first
};
