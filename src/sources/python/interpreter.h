// The CPython in this process. All of this is safe in signal handlers, and needs no GIL.
#pragma once
#include "agent/patching/hook.h"
#include "agent/threads/thread.h"
#include "unwind/python/layout.h"

// For the `.modules` of a hook.
#define IN_CPYTHON .modules = MAIN_PROGRAM "libpython3\0"

// NULL unless a known version has been started, and has not been finalized.
const struct python_layout *python_layout(void);
// NULL also if the interpreter's own functions have probes. Its native frames then stay in stacks.
const struct python_layout *python_layout_for_stacks(void);
// The calling thread's, or 0. Only after python_layout has given one.
uint64_t python_thread_state(void);
// Whether no other thread frees the calling one's state and frames, until modules_release.
bool python_frames_are_kept(void);
