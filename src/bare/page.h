// The page of the running kernel, which mmap, mprotect and /proc count in.
#pragma once
#include <sys/auxv.h>

#include "arch/cpu.h"

// A constant where the processor has only one size.
static inline uint64_t page_size_bytes(void)
{
#if CPU_MIN_PAGE_BYTES == CPU_MAX_PAGE_BYTES
    return CPU_MIN_PAGE_BYTES;
#else
    return getauxval(AT_PAGESZ);
#endif
}
