// Hooks that learn that a GPU runtime is in use.
#pragma once
#include "agent/patching/hook.h"
#include "agent/session.h"

// Runs a statement before a function whose arguments are words. The function is reached by a tail
// call, so it may have any number of them, and the program's backtraces show no frame of ours.
#define BEFORE(function, statement, ...)                                                        \
    HOOK(long, function, (long a, long b, long c, long d, long e, long f), .is_optional = true, \
         __VA_ARGS__)                                                                           \
    {                                                                                           \
        statement;                                                                              \
        return ((word_function *)hook_##function.original)(a, b, c, d, e, f);                   \
    }

// Whether `--gpu` is on, and the library that was last announced was there before kymo attached.
// As a hook's `wanted`, it keeps launches free of hooks in all other runs.
extern __attribute__((visibility("hidden"))) bool gpu_library_is_older;

#define STARTED_BEFORE_ATTACH "it had started before kymo attached"
