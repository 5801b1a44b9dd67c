// The calls of libnuma that place or move memory.
#include "agent/spans.h"

#define IN_NUMA .modules = "libnuma.\0libnuma-\0"
#define SHORT_FUNCTION_BYTES 16

// `size_index` is that of the argument that holds a number of bytes, or -1.
static long numa_call(const struct hook *hook, struct hook *named, const long *words,
                      int size_index)
{
    struct thread *thread = thread_current();
    struct arguments arguments = {0};
    struct span span = {0};
    if (thread && size_index >= 0)
        ADD_ARGUMENT(&arguments, "bytes", ARGUMENT_AMOUNT, words[size_index]);
    if (thread)
        span = span_begin(thread, hook_name(named, NAME_NUMA), &arguments);
    long result = ((word_function *)hook->original)(words[0], words[1], words[2], words[3],
                                                    words[4], words[5]);
    span_end(this_lanes->thread, span, NULL);
    return result;
}

#define NUMA(function, size_index)                                                             \
    HOOK(long, function, WORDS, IN_NUMA, ALWAYS_REPORTS)                                       \
    {                                                                                          \
        return numa_call(&hook_##function, &hook_##function, (const long[]){a, b, c, d, e, f}, \
                         size_index);                                                          \
    }

// numa_move_pages only calls this, and is too short for a hook of its own.
LOCATE(numa_move_pages, IN_NUMA);
HOOK(long, move_pages, WORDS, IN_NUMA, ALWAYS_REPORTS)
{
    bool is_wrapped = (uintptr_t)__builtin_return_address(0) - hook_numa_move_pages.address <
                      SHORT_FUNCTION_BYTES;
    return numa_call(&hook_move_pages, is_wrapped ? &hook_numa_move_pages : &hook_move_pages,
                     (const long[]){a, b, c, d, e, f}, -1);
}

// clang-format off
NUMA(mbind, 1) NUMA(migrate_pages, -1)
NUMA(numa_migrate_pages, -1)
NUMA(numa_alloc, 0) NUMA(numa_alloc_local, 0) NUMA(numa_alloc_interleaved, 0) NUMA(numa_alloc_onnode, 0)
NUMA(numa_realloc, 2) NUMA(numa_free, 1)
    // clang-format on
