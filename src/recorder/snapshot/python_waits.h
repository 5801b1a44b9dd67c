// Python's locks, joins and the GIL. A Lock does not know its holder, so that is looked for in the
// frames of the process's threads; nothing is published when one is taken.
#pragma once
#include "recorder/snapshot/look.h"

// Turns a wait on a semaphore or a condition into the wait of Python's that it serves, if any.
void python_wait_describe(const struct process_reading *reading, struct thread_look *thread);
// Gives those waits their targets.
void python_holders_find(const struct process_reading *reading);
