// The agent's functions that `kymo attach` calls through ptrace.
#pragma once
#include "wire/session.h"

enum attach_result { ATTACH_DONE, ATTACH_AGAIN, ATTACH_TAKEN, ATTACH_NO_RECORDER };

// All other threads are stopped during these two.
//
// Joins the recorder and patches the process. `pcs` are all the places where threads will go on;
// those that patches cover are changed.
long kymo_attach_process(const struct endpoint *endpoint, uint64_t *pcs, size_t count);
// On each thread. Gives the signal mask that it is to have instead of `mask`.
uint64_t kymo_attach_thread(uint64_t mask, uint64_t stack_low, uint64_t stack_high);

// While the others run, on a thread that may call dlopen. Has the Python calls that are under way
// reported. False on failure.
bool kymo_attach_python(void);
