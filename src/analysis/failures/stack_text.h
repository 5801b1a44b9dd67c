// A stack as one line of a message.
#pragma once
#include "analysis/summaries/profile.h"

// Innermost first, as "store (grid.c:12), from step (main.c:40)". It leaves out the frames of a
// thread's start, and the middle of a long stack. The caller frees it.
char *stack_text(const struct profile *profile, const struct profile_part *part, uint64_t stack);
