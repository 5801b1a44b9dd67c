// Spreads independent pieces of work over the processors that kymo may use.
#pragma once
#include "bare/compiler.h"

// How many pieces are worked on at once.
size_t parallel_width(void);
// Calls `work` once for each index below `count`, and returns when all are done.
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);
