// Appends waits to the thread's lane, at a bounded cost.
//
// A long wait gets its own stack, and a short one the last stack of its call site. Short waits are
// reported one by one while the thread's budget lasts, and otherwise summed.
#pragma once
#include "sources/waits/wait.h"

// `slept_ns` is the sleep to charge to the stack.
void wait_record(struct thread *thread, const struct wait_report *report, uint64_t slept_ns);
