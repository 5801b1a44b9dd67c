// Memory for the agent, which may use neither malloc nor libc's copying functions.
#pragma once
#include <sys/resource.h>

#include "bare/sys.h"

// Hidden, so that neither the program nor a sanitizer meets these.
__attribute__((visibility("hidden"))) void *memcpy(void *to, const void *from, size_t size);
__attribute__((visibility("hidden"))) void *memset(void *to, int byte, size_t size);
__attribute__((visibility("hidden"))) int memcmp(const void *left, const void *right, size_t size);

// Memory that a forked child sees as zeros, however it was forked. NULL on failure.
void *memory_wiped_on_fork(size_t size);
void *memory_map_once(void **place, size_t size);

// The same, kept at `*place`, where the first caller puts it. Any thread may race for that.
static ALWAYS_INLINE void *memory_get_or_map(void **place, size_t size)
{
    void *memory = LOAD(*place);
    return LIKELY(memory) ? memory : memory_map_once(place, size);
}

// Reserves some for those functions, before a sandbox forbids mapping more.
void memory_reserve(void);

// The peak of `usage` begins at that of whoever called exec. The first of these notes that; the
// second gives the program's own.
void memory_note_inherited_peak(void);
uint64_t memory_peak_bytes(const struct rusage *usage, uint64_t *read_bytes);

// False only if reading would certainly fault.
bool memory_may_be_read(const void *memory, size_t size);
bool memory_is_readable(uint64_t address);
// Copies from any address of this process; false where that would fault.
bool memory_read_safely(void *to, uint64_t address, size_t size);
