// Charges the time that a thread sleeps in libc's blocking calls to its stack.
//
// Waits are summed, and the one that takes the sum past a threshold is charged with all of it.
// So a long wait is exact, short ones are sampled by their length, and most calls cost only two
// clock reads. The recorder finds the waits that do not pass through here, or never return.
#pragma once
#include "agent/hook.h"

// Calls the hook's original.
long blocking_call(long a, long b, long c, long d, long e, long f, const struct hook *hook);
