// Waits for the GIL. It is a flag under a mutex, with one condition on which threads wait for it,
// and another on which a thread that was made to give it up waits until it has been taken.
#pragma once
#include "agent/patching/hook.h"

// Whether a call that returns to `caller` waits on one of those two.
bool gil_has_condition(uint64_t condition, uint64_t caller);
// Known once a thread has waited on either.
bool gil_has_mutex(uint64_t mutex);
// `words` are the arguments of the call that waits.
long wait_on_gil(const struct hook *hook, const long *words, uint64_t caller);
// Just before either condition is signalled. False if it is another.
bool gil_stamp(uint64_t condition);
