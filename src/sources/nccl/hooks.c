// The calls that queue work. NCCL launches its kernels when the outermost group ends, and a call
// outside any group is a group by itself.
#include "agent/events/spans.h"
#include "agent/state.h"
#include "bare/communication.h"
#include "sources/nccl/batches.h"

enum { SUCCESS = 0, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, IN_PROGRESS = 7 };

struct open_group {
    unsigned depth;
    bool is_spoilt; // after one call has failed, NCCL drops them all
    struct call_list calls;
};

THREAD_STATE(struct open_group, group_of);

static void release_group(struct thread *thread)
{
    if (group_of_if_made(thread))
        call_list_free(&group_of_if_made(thread)->calls);
}

ON(thread_release, release_group, &agent.options.gpu);

// NULL if the call is a part of another, or is not followed.
static struct open_group *group_for_call(void)
{
    const unsigned *depth = nccl_depth();
    return depth && !*depth ? group_of(thread_current()) : NULL;
}

static long call_inside(const struct hook_call *call)
{
    ++*nccl_depth();
    long result = hook_call_original_wide(call);
    unsigned *depth = nccl_depth();
    if (depth && *depth)
        --*depth;
    return result;
}

static long call_and_launch(const struct hook_call *call, const struct nccl_call *calls,
                            size_t count)
{
    struct batch_run run = batches_make(calls, count);
    batches_expect_launches(run);
    long result = call_inside(call);
    batches_expect_launches((struct batch_run){0});
    if ((int)result == INVALID_ARGUMENT || (int)result == INVALID_USAGE)
        batches_withdraw(run);
    return result;
}

static struct span slice_begin(const struct hook_call *call, const struct arguments *arguments)
{
    struct thread *thread = thread_current();
    return thread ? span_begin(thread, hook_name(&call->copy->hook, NAME_COLLECTIVE), arguments)
                  : (struct span){0};
}

static long slice_end(struct span span, long result)
{
    span_end(thread_recorded(), span, NULL);
    return result;
}

static NOINLINE struct span describe(const struct hook_call *call, const struct nccl_call *queued,
                                     struct membership membership)
{
    struct arguments arguments;
    arguments.count = 0;
    if (queued->element_bytes)
        ADD_ARGUMENT(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, queued->count * queued->element_bytes);
    if (call_is_message(queued))
        ADD_ARGUMENT(&arguments, ARG_PEER, ARGUMENT_INT, queued->peer);
    else if (queued->peer >= 0)
        ADD_ARGUMENT(&arguments, "root", ARGUMENT_INT, queued->peer);
    if (membership.id)
        ADD_ARGUMENT(&arguments, ARG_COMMUNICATOR, ARGUMENT_UINT, communicator_name(membership.id));
    return slice_begin(call, arguments.count ? &arguments : NULL);
}

// `words` are the count and the type.
static long queue(const struct hook_call *call, enum call_shape shape, const long *words, long peer,
                  long handle, long stream)
{
    static const uint8_t type_bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    struct open_group *group = group_for_call();
    if (!group)
        return hook_call_original_wide(call);
    unsigned type = (unsigned)words[1];
    struct nccl_call queued = {.hook = &call->copy->hook,
                               .handle = handle,
                               .stream = (uint64_t)stream,
                               .count = (uint64_t)words[0],
                               .peer = (int32_t)peer,
                               .shape = (uint8_t)shape,
                               .element_bytes = type < COUNT_OF(type_bytes) ? type_bytes[type] : 0};
    struct membership membership = communicator_meet(handle, call->copy);
    struct span span = describe(call, &queued, membership);
    // The only member's collective is a copy, which is launched at once.
    if (!group->depth || (membership.size == 1 && !call_is_message(&queued)))
        return slice_end(span, call_and_launch(call, &queued, 1));
    call_list_add(&group->calls, &queued);
    long result = call_inside(call);
    if ((group = group_for_call()))
        group->is_spoilt |= (int)result != SUCCESS && (int)result != IN_PROGRESS;
    return slice_end(span, result);
}

#define CALL(function, shape, count, peer, handle, stream)                     \
    HOOK_EVERY_COPY(function, IN_NCCL, ALWAYS_REPORTS)                         \
    {                                                                          \
        const long *more = call->more_words;                                   \
        (void)more;                                                            \
        return queue(call, SHAPE_##shape, &call->count, peer, handle, stream); \
    }

// clang-format off
CALL(ncclAllReduce, ALL_REDUCE, words[2], -1, call->f, more[0])
CALL(ncclAllGather, PARTS_OF_ALL, words[2], -1, call->e, call->f)
CALL(ncclReduceScatter, PARTS_OF_ALL, words[2], -1, call->f, more[0])
CALL(ncclAlltoAll, PARTS_OF_ALL, words[2], -1, call->e, call->f)
CALL(ncclAllToAll, PARTS_OF_ALL, words[2], -1, call->e, call->f)
CALL(ncclReduce, ROOTED, words[2], call->f, more[0], more[1])
CALL(ncclBroadcast, ROOTED, words[2], call->e, call->f, more[0])
CALL(ncclBcast, ROOTED, words[1], call->d, call->e, call->f)
CALL(ncclGather, PARTS_OF_ROOT, words[2], call->e, call->f, more[0])
CALL(ncclScatter, PARTS_OF_ROOT, words[2], call->e, call->f, more[0])
CALL(ncclSend, SEND, words[1], call->d, call->e, call->f)
CALL(ncclRecv, RECEIVE, words[1], call->d, call->e, call->f)
// clang-format on

static long end_group(const struct hook_call *call, bool launches)
{
    struct open_group *group = group_for_call();
    if (!group)
        return hook_call_original(call);
    struct span span = slice_begin(call, NULL);
    if (!group->depth || --group->depth)
        return slice_end(span, call_inside(call));
    size_t count = launches && !group->is_spoilt ? group->calls.count : 0;
    group->calls.count = group->is_spoilt = 0;
    return slice_end(span, call_and_launch(call, group->calls.items, count));
}

HOOK_EVERY_COPY(ncclGroupEnd, IN_NCCL, ALWAYS_REPORTS)
{
    return end_group(call, true);
}

HOOK_EVERY_COPY(ncclGroupStart, IN_NCCL, ALWAYS_REPORTS)
{
    struct open_group *group = group_for_call();
    if (!group)
        return hook_call_original(call);
    // A group whose end cannot be hooked would collect calls for ever.
    const struct hook *end = hook_in_same_copy(call->copy, &hook_ncclGroupEnd);
    group->depth += end && (uintptr_t)end->original != end->address;
    struct span span = slice_begin(call, NULL);
    return slice_end(span, call_inside(call));
}

HOOK_EVERY_COPY(ncclGroupSimulateEnd, IN_NCCL)
{
    return end_group(call, false);
}

static long end_communicator(const struct hook_call *call)
{
    if (!group_for_call())
        return hook_call_original(call);
    struct span span = slice_begin(call, NULL);
    communicator_forget(call->a);
    return slice_end(span, call_inside(call));
}

HOOK_EVERY_COPY(ncclCommDestroy, IN_NCCL, ALWAYS_REPORTS)
{
    return end_communicator(call);
}

HOOK_EVERY_COPY(ncclCommAbort, IN_NCCL, ALWAYS_REPORTS)
{
    return end_communicator(call);
}
