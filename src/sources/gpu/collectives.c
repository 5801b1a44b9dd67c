// NCCL and RCCL, which have the same functions.
#include "agent/events/spans.h"
#include "sources/gpu/communicators.h"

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

#define CALL(function, count, type, partner_name, partner, note)                              \
    HOOK_EVERY_COPY(function, IN_NCCL, ALWAYS_REPORTS)                                        \
    {                                                                                         \
        struct span span = call_begin(&call->copy->hook, count, type, partner_name, partner); \
        note;                                                                                 \
        long result = hook_call_original_wide(call);                                          \
        span_end(thread_recorded(), span, NULL);                                              \
        return result;                                                                        \
    }
#define COLLECTIVE(function, count, type, communicator) \
    CALL(function, count, type, NULL, 0,                \
         communicator_enter(communicator, &call->copy->hook, count, -1))
#define ROOTED(function, count, type, root, communicator) \
    CALL(function, count, type, "root", root,             \
         communicator_enter(communicator, &call->copy->hook, count, (int)(root)))
#define MESSAGE(function, sends)                        \
    CALL(function, call->b, call->c, ARG_PEER, call->d, \
         communicator_transfer(call->e, (int)call->d, sends))
#define OTHER(function) CALL(function, NO_COUNT, 0, NULL, 0, )
#define ENDING(function) CALL(function, NO_COUNT, 0, NULL, 0, communicator_forget(call->a))

// clang-format off
COLLECTIVE(ncclAllReduce, call->c, call->d, call->f)
COLLECTIVE(ncclAllGather, call->c, call->d, call->e)
COLLECTIVE(ncclReduceScatter, call->c, call->d, call->f)
COLLECTIVE(ncclAlltoAll, call->c, call->d, call->e)
COLLECTIVE(ncclAllToAll, call->c, call->d, call->e)
ROOTED(ncclReduce, call->c, call->d, call->f, call->more_words[0])
ROOTED(ncclBroadcast, call->c, call->d, call->e, call->f)
ROOTED(ncclBcast, call->b, call->c, call->d, call->e)
ROOTED(ncclGather, call->c, call->d, call->e, call->f)
ROOTED(ncclScatter, call->c, call->d, call->e, call->f)
MESSAGE(ncclSend, true) MESSAGE(ncclRecv, false)
OTHER(ncclGroupStart) OTHER(ncclGroupEnd) OTHER(ncclCommInitAll) ENDING(ncclCommDestroy) ENDING(ncclCommAbort)
    // clang-format on
