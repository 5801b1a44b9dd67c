// Memory outside the profiled program. Running out of it ends kymo, never the program.
#pragma once
#include <stdlib.h>
#include <string.h>

#include "bare/compiler.h"

#define NEVER_NULL __attribute__((returns_nonnull))

// Reports that memory has run out, and exits. For the allocations of libraries.
_Noreturn void alloc_fail(void);

NEVER_NULL void *alloc_zeroed(size_t count, size_t item_bytes);
NEVER_NULL void *alloc_resize(void *memory, size_t count, size_t item_bytes);
NEVER_NULL char *text_copy(const char *text);
NEVER_NULL char *text_copy_part(const char *text, size_t size);
NEVER_NULL PRINTF_LIKE(1) char *text_format(const char *format, ...);

#define NEW(type) ((type *)alloc_zeroed(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)alloc_zeroed(count, sizeof(type)))

// SCOPED(f) calls f(&variable) when the variable's scope ends.
#define SCOPED(release) __attribute__((cleanup(release)))
#define SCOPED_MEMORY SCOPED(free_pointer_at)

static inline void free_pointer_at(void *variable)
{
    free(*(void **)variable);
}
