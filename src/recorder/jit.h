// Names code that belongs to no file, from the /tmp/perf-PID.map that JIT compilers write.
#pragma once
#include "recorder/state.h"

// As late as possible, since compilers buffer the file.
void jit_resolve(struct recorder *recorder, struct process *process);
