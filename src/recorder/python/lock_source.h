// What a Python function's source says about its locks, where its frame does not.
#pragma once
#include "base/vec.h"

#define LOCK_NAME_BYTES 128

// The lock of a line such as "with self.lock:" or "locks[i].acquire()", or NULL.
char *lock_source_name(const char *path, uint32_t line);
// Those that the lines before `line` have acquired and not released, on the way to that line.
text_vec lock_source_acquired(const char *path, uint32_t first_line, uint32_t line);
