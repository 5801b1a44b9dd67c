// Reads the Python frames of another process's thread, which should be asleep. It needs no agent.
#pragma once
#include "base/map.h"
#include "unwind/python/frames.h"

struct remote_frames {
    const struct python_layout *layout;
    int tid;
    struct map *thread_states; // by tid; it is filled here, and saves later searches
    // Gives the frame's word in the stack. `name` is in the form of NAME_PYTHON.
    uint64_t (*take)(void *context, char *name, uint32_t line);
    void *context;
};

// The memory of that thread's process. It keeps what it has read, so free it soon.
struct python_memory *remote_memory_new(int tid);
// 0 if the thread has no Python frames. `thread_states` is as above.
uint64_t remote_thread_state(const struct python_layout *layout, struct python_memory *memory,
                             struct map *thread_states, int wanted_tid);

// As python_insert_frames.
bool remote_frames_insert(const struct remote_frames *thread, struct unwind_target *target,
                          struct mixed_stack *stack);
