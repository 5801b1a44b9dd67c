// Stands for an allocator, or for MPI. With UNHOOKABLE, for a libnuma whose functions leave no room
// for a jump.
#include <stddef.h>

#ifdef UNHOOKABLE
#define FUNCTION(name, code)                                                      \
    ".globl " name "; .type " name ", @function; " name ": .cfi_startproc; " code \
    "; .cfi_endproc; .size " name ", . - " name ";"
#define TINY(name) FUNCTION(name, "ret")
__asm__(".text;" TINY("numa_alloc") TINY("numa_free") TINY("numa_realloc")
            FUNCTION("numa_alloc_local", "jmp 1f") TINY("hipInit")
                FUNCTION("numa_alloc_onnode", "1: mov $0, %eax; ret"));
#else
static char heap[1 << 20];
static volatile size_t used, calls;

void *malloc(size_t size)
{
    return heap + (used += size);
}

void free(void *memory)
{
    calls += memory != NULL;
}

int PMPI_Initialized(int *flag)
{
    return *flag = 0;
}

int PMPI_Barrier(long communicator)
{
    calls += communicator + 1;
    return 0;
}
#endif
