// What the hooks in PyTorch's C++ libraries share. They go by mangled names, so a function whose
// parameters change is simply not found. No Python code is added to the program: torch.compile
// would trace it, and tracebacks would show it.
#pragma once
#include "agent/events/spans.h"
#include "sources/waits/wait.h"

#define IN_TORCH .modules = "libtorch_cpu.\0", .wanted = &agent.options.torch
#define IN_TORCH_GPU .modules = "libtorch_cuda.\0libtorch_hip.\0", .wanted = &agent.options.torch
#define IN_C10 .modules = "libc10.\0", .wanted = &agent.options.torch

// A function that LOCATE has found, or NULL. `function` may be a macro for the mangled name.
#define LOCATED(type, function) LOCATED_AS(type, function)
#define LOCATED_AS(type, function) ((type *)hook_##function.original)

// False, with a note, for a version whose structures kymo does not know. PyTorch must be running.
bool torch_is_supported(void);

// Whether the calling thread is one of Python's.
bool torch_has_python(void);
// A function of libkymo-torch.so; NULL on any other thread.
void *torch_tool_function(const char *name);

// What a hook has left to do if an exception passes through it.
struct cleanup {
    void (*run)(struct thread *thread, const struct cleanup *cleanup);
    struct span span;
    struct wait_scope scope;
    unsigned count;
};

// Calls the original. PyTorch reports wrong arguments, timeouts and lost ranks by exceptions, which
// programs catch and go on from.
long torch_call_original(struct thread *thread, const struct hook_call *call,
                         const struct cleanup *cleanup);
