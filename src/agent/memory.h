// Memory for the agent, which may use neither malloc nor libc's copying functions.
#pragma once
#include "bare/sys.h"

// Hidden, so that neither the program nor a sanitizer meets these.
__attribute__((visibility("hidden"))) void *memcpy(void *to, const void *from, size_t size);
__attribute__((visibility("hidden"))) void *memset(void *to, int byte, size_t size);
__attribute__((visibility("hidden"))) int memcmp(const void *left, const void *right, size_t size);

// Memory that a forked child sees as zeros, however it was forked. NULL on failure.
void *memory_wiped_on_fork(size_t size);

bool memory_is_readable(uint64_t address);
// Copies from any address of this process; false where that would fault.
bool memory_read_safely(void *to, uint64_t address, size_t size);
