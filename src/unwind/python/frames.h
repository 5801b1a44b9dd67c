// Walks a thread's Python frames, and places them among its native ones. It takes no lock and
// allocates nothing. The thread may have been stopped anywhere, also while it links or frees a
// frame.
#pragma once
#include "unwind/mixed_stack.h"
#include "unwind/python/code.h"
#include "unwind/target.h"

// What `name` gives besides a word of the stack.
enum { PYTHON_NO_FRAME, PYTHON_HIDDEN_FRAME };

struct python_walk {
    const struct python_layout *layout;
    struct python_memory *memory;
    uint64_t (*name)(struct python_walk *walk, const struct python_frame *frame);
};

// The address of the thread's innermost frame, or 0.
uint64_t python_top_frame(const struct python_layout *layout, struct python_memory *memory,
                          uint64_t thread_state);

// Fills `stack->inserted`. `target` is that of the native walk, or NULL if there was none. False if
// frames are missing.
bool python_insert_frames(struct python_walk *walk, uint64_t thread_state,
                          struct unwind_target *target, struct mixed_stack *stack);
