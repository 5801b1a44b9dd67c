// The calling thread's exact stack, for calls that are too frequent to walk it each time.
//
// A walk finds the slots that hold the return addresses. While they hold the same ones, and the
// named frames are the same, so is the stack; to check that takes a load for each frame.
#pragma once
#include "agent/threads/thread.h"

// A TALLY_CALLS without a name. Calls at one depth are told apart sooner if their hints differ.
// Not for signal handlers. NULL if the stack cannot be walked now.
struct wire_tally *known_stack(struct thread *thread, uint64_t hint);
