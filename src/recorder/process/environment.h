// The environment that another process was started with.
#pragma once
#include "base/buffer.h"

// Leaves the buffer empty if the environment cannot be read.
void environment_read(struct buffer *environment, int pid);
// The variable's value, or NULL.
const char *environment_find(const struct buffer *environment, const char *name);
