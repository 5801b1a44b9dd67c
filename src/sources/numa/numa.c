// The calls of libnuma that place or move memory.
#include "agent/events/spans.h"

#define IN_NUMA .modules = "libnuma.\0libnuma-\0"
#define SHORT_FUNCTION_BYTES 16

// `size_index` is that of the argument that holds a number of bytes, or -1.
static long numa_call(const struct hook_call *call, struct hook *named, int size_index)
{
    struct thread *thread = thread_current();
    struct arguments arguments = {0};
    struct span span = {0};
    if (thread && size_index >= 0)
        ADD_ARGUMENT(&arguments, "bytes", ARGUMENT_AMOUNT, call->words[size_index]);
    if (thread)
        span = span_begin(thread, hook_name(named, NAME_NUMA), &arguments);
    long result = hook_call_original(call);
    span_end(thread_recorded(), span, NULL);
    return result;
}

#define NUMA(function, size_index)                             \
    HOOK_EVERY_COPY(function, IN_NUMA, ALWAYS_REPORTS)         \
    {                                                          \
        return numa_call(call, &call->copy->hook, size_index); \
    }

// numa_move_pages only calls this, and is too short for a hook of its own.
LOCATE_EVERY_COPY(numa_move_pages, IN_NUMA);
HOOK_EVERY_COPY(move_pages, IN_NUMA, ALWAYS_REPORTS)
{
    struct hook *wrapper = hook_in_same_copy(call->copy, &hook_numa_move_pages);
    bool is_wrapped = wrapper && call->caller - wrapper->address < SHORT_FUNCTION_BYTES;
    return numa_call(call, is_wrapped ? wrapper : &call->copy->hook, -1);
}

// clang-format off
NUMA(mbind, 1) NUMA(migrate_pages, -1)
NUMA(numa_migrate_pages, -1)
NUMA(numa_alloc, 0) NUMA(numa_alloc_local, 0) NUMA(numa_alloc_interleaved, 0) NUMA(numa_alloc_onnode, 0)
NUMA(numa_realloc, 2) NUMA(numa_free, 1)
    // clang-format on
