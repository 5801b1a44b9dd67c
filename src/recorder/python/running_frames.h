// A Python thread's frames with their variables and stacks of values, read from outside.
#pragma once
#include "base/vec.h"
#include "unwind/python/layout.h"

struct running_frame {
    char *name, *file;
    uint32_t first_line, line;
    uint64_t globals;
    // The addresses of slots. Those of the stack before `held_end` belong to the `with`, `try` and
    // `for` statements around the running instruction; the others may be left over.
    uint64_t variables, stack, held_end, stack_end;
};

typedef VEC(struct running_frame) running_frame_vec;

// Innermost first. `thread_state` may be 0.
running_frame_vec running_frames_read(const struct python_layout *layout,
                                      struct python_memory *memory, uint64_t thread_state);
void running_frames_free(running_frame_vec *frames);
