// Hooks malloc and its relatives, in libc and in the allocators that replace them.
#include "agent/patching/hook.h"
#include "sources/heap/heap.h"

#define FOR_HEAP                                                            \
    .modules = "libjemalloc\0libtcmalloc\0libmimalloc\0libc.so\0libc-2.\0", \
    .wanted = &agent.options.heap

#define CALL_ORIGINAL() ((long (*)(long, long, long))copy->hook.original)(a, b, c)

#define ALLOCATOR(function, bytes)                                 \
    LIGHT_HOOK_EVERY_COPY(function, FOR_HEAP)                      \
    {                                                              \
        struct heap_thread *own = heap_call_begin();               \
        long address = CALL_ORIGINAL();                            \
        heap_call_end(own, (uintptr_t)address, (uint64_t)(bytes)); \
        return address;                                            \
    }

ALLOCATOR(malloc, a)
ALLOCATOR(calloc, (uint64_t)a *(uint64_t)b)
ALLOCATOR(memalign, b)
ALLOCATOR(aligned_alloc, b)
ALLOCATOR(valloc, a)

LIGHT_HOOK_EVERY_COPY(posix_memalign, FOR_HEAP)
{
    struct heap_thread *own = heap_call_begin();
    long error = CALL_ORIGINAL();
    heap_call_end(own, (int)error ? 0 : *(uintptr_t *)a, (uint64_t)c);
    return error;
}

LIGHT_HOOK_EVERY_COPY(realloc, FOR_HEAP)
{
    struct heap_thread *own = heap_call_begin();
    struct allocation old;
    heap_before_resize(own, (uintptr_t)a, &old);
    long address = CALL_ORIGINAL();
    heap_after_resize(own, (uintptr_t)a, &old, !address && b);
    heap_call_end(own, (uintptr_t)address, (uint64_t)b);
    return address;
}

LIGHT_HOOK_EVERY_COPY(free, FOR_HEAP)
{
    heap_before_free((uintptr_t)a);
    return CALL_ORIGINAL();
}
