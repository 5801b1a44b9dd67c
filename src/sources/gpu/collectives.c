// NCCL and RCCL, which have the same functions.
#include "agent/spans.h"

#define IN_NCCL .modules = "libnccl.\0librccl.\0", .wanted = &agent.options.gpu, ALWAYS_REPORTS
#define EIGHT_WORDS (long a, long b, long c, long d, long e, long f, long g, long h)
#define NO_COUNT (-1)

static NOINLINE struct span call_begin(struct hook *hook, long count, long type,
                                       const char *partner_name, long partner)
{
    static const uint8_t type_bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    struct thread *thread = thread_current();
    struct arguments arguments;
    arguments.count = 0;
    if (!thread)
        return (struct span){0};
    if (count != NO_COUNT && (unsigned)type < COUNT_OF(type_bytes))
        ADD_ARGUMENT(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, count * type_bytes[(unsigned)type]);
    if (partner_name)
        arguments_add(&arguments, name_intern(NAME_PLAIN, partner_name), ARGUMENT_INT,
                      (uint64_t)(int)partner);
    return span_begin(thread, hook_name(hook, NAME_COLLECTIVE),
                      arguments.count ? &arguments : NULL);
}

#define COLLECTIVE(function, count, type, partner_name, partner)                               \
    HOOK(long, function, EIGHT_WORDS, IN_NCCL)                                                 \
    {                                                                                          \
        struct span span = call_begin(&hook_##function, count, type, partner_name, partner);   \
        long result = ((long(*) EIGHT_WORDS)hook_##function.original)(a, b, c, d, e, f, g, h); \
        span_end(this_lanes->thread, span, NULL);                                              \
        return result;                                                                         \
    }
#define OTHER(function) COLLECTIVE(function, NO_COUNT, 0, NULL, 0)

// clang-format off
COLLECTIVE(ncclAllReduce, c, d, NULL, 0) COLLECTIVE(ncclAllGather, c, d, NULL, 0) COLLECTIVE(ncclReduceScatter, c, d, NULL, 0)
COLLECTIVE(ncclAlltoAll, c, d, NULL, 0) COLLECTIVE(ncclAllToAll, c, d, NULL, 0)
COLLECTIVE(ncclReduce, c, d, "root", f) COLLECTIVE(ncclBroadcast, c, d, "root", e) COLLECTIVE(ncclBcast, b, c, "root", d)
COLLECTIVE(ncclGather, c, d, "root", e) COLLECTIVE(ncclScatter, c, d, "root", e)
COLLECTIVE(ncclSend, b, c, ARG_PEER, d) COLLECTIVE(ncclRecv, b, c, ARG_PEER, d)
OTHER(ncclGroupStart) OTHER(ncclGroupEnd) OTHER(ncclCommInitAll) OTHER(ncclCommDestroy) OTHER(ncclCommAbort)
    // clang-format on
