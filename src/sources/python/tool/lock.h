// Does for the tracer's tables what the GIL does, in a build that has none. It may be taken again
// by its holder. Calls and returns of a function that is known already do not take it.
#pragma once
#include "bare/compiler.h"

// Holds it to the end of the block. The thread must be attached to the interpreter.
#define TRACER_LOCKED \
    UNUSED bool locked_ __attribute__((cleanup(tracer_lock_release))) = tracer_lock_acquire()

bool tracer_lock_acquire(void);
void tracer_lock_release(const bool *is_held);
