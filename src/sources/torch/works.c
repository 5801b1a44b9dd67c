#include "sources/torch/works.h"

#include "agent/events/tally.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "wire/named_frame.h"

#define DESTROY_WORK _ZN4c10d4WorkD2Ev
#define SOURCE_RANK _ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv
#define REDUCE_BUCKET _ZN4c10d7Reducer17all_reduce_bucketERNS0_6BucketE
#define FINALIZE_BACKWARD _ZN4c10d7Reducer17finalize_backwardEv

// Walking the stack takes 0.5% of a thread's time, and may run 20 ms ahead of that. A call that is
// as long as the rest after a walk has paid for one.
#define REST_PER_WALK 200
#define WALK_CREDIT_MS 4000
#define LONG_CALL_MS 2
// A longer walk was preempted, and must not hold up the next ones.
#define LONGEST_WALKS_PER_MS 20

struct works {
    uint32_t spinlock;
    struct word_map transfers; // by Work
    // DDP waits for its buckets through futures, which have no function to hook.
    struct word_map buckets; // by the collective's id
    bool has_noted_unknown;
};

struct bucket {
    long reducer;
    struct ticket ticket;
};

struct waiting {
    long launching_reducer;  // while it launches a bucket
    long finalizing_reducer; // while it waits for them, in a slice that includes other waits
    uint64_t next_walk_ticks;
};

PROCESS_STATE(struct works, works_of_process);
THREAD_SESSION_FIELD(struct waiting, waiting);

typedef int rank_function(long work);
LOCATE(SOURCE_RANK, IN_TORCH);

static void add_place(const struct ticket *ticket, struct arguments *arguments)
{
    ADD_ARGUMENT(arguments, ARG_GROUP, ARGUMENT_NAME, ticket->group_name);
    ADD_ARGUMENT(arguments, ARG_NUMBER, ARGUMENT_UINT, ticket->number);
}

void transfer_add_arguments(const struct transfer *transfer, struct arguments *arguments)
{
    if (transfer->ticket.id)
        add_place(&transfer->ticket, arguments);
    if (transfer->kind == TRANSFER_COLLECTIVE)
        return;
    if (transfer->ticket.id)
        ADD_ARGUMENT(arguments, ARG_PEER, ARGUMENT_INT, transfer->ticket.peer);
    ADD_ARGUMENT(arguments, ARG_TAG, ARGUMENT_INT, (int64_t)transfer->tag);
}

void transfer_add_site(struct span span, struct arguments *arguments)
{
    struct thread *thread = span.name ? thread_if_recording() : NULL;
    uint64_t start_ticks = ticks_now(), per_ms = agent.options.ticks_per_ms;
    if (!thread || (start_ticks + WALK_CREDIT_MS * per_ms < waiting()->next_walk_ticks &&
                    start_ticks - span.start_ticks < LONG_CALL_MS * per_ms))
        return;
    const struct wire_tally *site = tally_for_stack(thread, TALLY_CALLS, span.name, 0);
    if (site)
        ADD_ARGUMENT(arguments, ARG_SITE, ARGUMENT_SITE, site->self);
    waiting()->next_walk_ticks =
        MAX(waiting()->next_walk_ticks, start_ticks) +
        REST_PER_WALK * MIN(ticks_now() - start_ticks, per_ms / LONGEST_WALKS_PER_MS);
}

void transfer_end_with_error(struct thread *thread, const struct cleanup *cleanup)
{
    struct arguments arguments;
    arguments.count = 0;
    ADD_ARGUMENT(&arguments, "error", ARGUMENT_BOOL, true);
    span_end(thread, cleanup->span, &arguments);
}

// With the spinlock held. `reducer` may be 0.
static void bucket_add(struct works *works, long reducer, const struct transfer *transfer)
{
    struct bucket *bucket = reducer && transfer->kind == TRANSFER_COLLECTIVE && transfer->ticket.id
                                ? word_map_add(&works->buckets, transfer->ticket.id, sizeof *bucket)
                                : NULL;
    if (bucket) {
        bucket->reducer = reducer;
        bucket->ticket = transfer->ticket;
    }
}

void transfer_launched(long work, const struct transfer *transfer)
{
    struct works *works = works_of_process();
    if (!works || !work)
        return;
    spinlock_acquire(&works->spinlock);
    struct transfer *place = word_map_add(&works->transfers, (uint64_t)work, sizeof *place);
    if (place)
        memcpy(place, transfer, sizeof *place);
    bucket_add(works, waiting()->launching_reducer, transfer);
    spinlock_release(&works->spinlock);
    if (!place)
        session_count(FAILURE_NO_MEMORY);
}

HOOK_EVERY_COPY(DESTROY_WORK, IN_TORCH)
{
    struct works *works = session_alive() ? works_of_process() : NULL;
    if (works) {
        spinlock_acquire(&works->spinlock);
        struct transfer *transfer = word_map_find(&works->transfers, (uint64_t)call->a);
        if (transfer)
            word_map_remove(&works->transfers, transfer);
        spinlock_release(&works->spinlock);
    }
    return hook_call_original(call);
}

// False unless this wait is the one that completes it.
static bool take_transfer(struct works *works, long work, struct transfer *transfer)
{
    spinlock_acquire(&works->spinlock);
    struct transfer *place = word_map_find(&works->transfers, (uint64_t)work);
    bool is_open = place && !place->is_complete;
    if (is_open) {
        memcpy(transfer, place, sizeof *transfer);
        place->is_complete = true;
        struct bucket *bucket = word_map_find(&works->buckets, transfer->ticket.id);
        if (bucket)
            word_map_remove(&works->buckets, bucket);
        bucket_add(works, waiting()->finalizing_reducer, transfer);
    }
    spinlock_release(&works->spinlock);
    if (agent.arguments &&
        (!place || (is_open && transfer->kind != TRANSFER_RECEIVE_ANY && !transfer->ticket.id)) &&
        !EXCHANGE(works->has_noted_unknown, true))
        session_note("some waits of torch.distributed have no late rank: kymo does not know %s",
                     "their back end, their call or the members of their group");
    return is_open;
}

static void add_completion(struct transfer *transfer, long work, struct arguments *arguments)
{
    if (transfer->kind == TRANSFER_COLLECTIVE || transfer->kind == TRANSFER_SEND) {
        if (transfer->ticket.id)
            ADD_ARGUMENT(arguments, ARG_COMPLETES, ARGUMENT_KEY, transfer->ticket.id);
        return;
    }
    if (transfer->kind == TRANSFER_RECEIVE_ANY && LOCATED(void, SOURCE_RANK))
        transfer->ticket =
            group_next_message(transfer->back_end, LOCATED(rank_function, SOURCE_RANK)(work),
                               transfer->tag, false, false);
    transfer_add_arguments(transfer, arguments);
    ADD_ARGUMENT(arguments, ARG_RECEIVED, ARGUMENT_AMOUNT, transfer->received_bytes);
    if (!transfer->ticket.id)
        return;
    ADD_ARGUMENT(arguments, ARG_POSTED, ARGUMENT_TICKS,
                 excess(ticks_now(), transfer->posted_ticks));
    ADD_ARGUMENT(arguments, ARG_MESSAGE, ARGUMENT_LINK_TO, transfer->ticket.id);
}

static void publish_wait(struct thread *thread, arena_ref name, const struct transfer *transfer)
{
    const struct ticket *ticket = &transfer->ticket;
    struct open_call *open = ticket->group ? open_call_of(thread) : NULL;
    if (!open)
        return;
    bool is_collective = transfer->kind == TRANSFER_COLLECTIVE;
    open->count = 0;
    open_call_need(open,
                   (struct wire_need){.group = ticket->group,
                                      .kind = is_collective                     ? NEED_COLLECTIVE
                                              : transfer->kind == TRANSFER_SEND ? NEED_RECEIVER
                                                                                : NEED_MESSAGE,
                                      .peer = ticket->group_peer,
                                      .tag = transfer->tag,
                                      .number = is_collective ? ticket->number : 0});
    open_call_begin(open, name, false, ticks_now());
}

static void publish_end(struct thread *thread, bool has_completed)
{
    struct open_call *open = thread ? open_call_of(thread) : NULL;
    if (open && has_completed)
        open->shared->completed_ticks = ticks_now();
    if (open)
        open_call_end(open);
}

static void wait_failed(struct thread *thread, const struct cleanup *cleanup)
{
    publish_end(thread, false);
    waiting()->finalizing_reducer = 0;
    wait_cancel(cleanup->scope);
    transfer_end_with_error(thread, cleanup);
}

// The slice begins with `arguments`, which say what is waited for, so that one that never ends
// shows it. The scope makes the thread's sleep part of the wait that matching will find.
static long wait_in_slice(struct thread *thread, const struct hook_call *call, arena_ref name,
                          uint64_t id, struct arguments *arguments, struct span *span)
{
    struct cleanup cleanup;
    memset(&cleanup, 0, sizeof cleanup);
    cleanup.run = wait_failed;
    cleanup.span = *span = span_begin(thread, name, arguments);
    if (id)
        cleanup.scope = wait_begin(WAIT_COLLECTIVE, id);
    long result = torch_call_original(thread, call, &cleanup);
    wait_cancel(cleanup.scope);
    publish_end(thread_recorded(), true);
    arguments->count = 0;
    transfer_add_site(*span, arguments);
    return result;
}

static long wait_for_work(const struct hook_call *call)
{
    struct thread *thread = thread_current();
    struct works *works = thread ? works_of_process() : NULL;
    struct transfer transfer;
    if (!works || !take_transfer(works, call->a, &transfer) || waiting()->finalizing_reducer)
        return hook_call_original(call);
    struct arguments arguments;
    arguments.count = 0;
    transfer_add_arguments(&transfer, &arguments);
    struct span span;
    uint64_t id = transfer.kind == TRANSFER_RECEIVE_ANY ? (uint64_t)call->a : transfer.ticket.id;
    publish_wait(thread, transfer.name, &transfer);
    long result = wait_in_slice(thread, call, transfer.wait_name, id, &arguments, &span);
    add_completion(&transfer, call->a, &arguments);
    span_end(thread_recorded(), span, &arguments);
    return result;
}

#define WAIT(class, where)                                                                 \
    HOOK_EVERY_COPY(class##4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE, IN_##where) \
    {                                                                                      \
        return wait_for_work(call);                                                        \
    }

WAIT(_ZN4c10d4Work, TORCH)
WAIT(_ZN4c10d16ProcessGroupGloo8SendWork, TORCH)
WAIT(_ZN4c10d16ProcessGroupGloo8RecvWork, TORCH)
WAIT(_ZN4c10d16ProcessGroupNCCL8WorkNCCL, TORCH_GPU)

static void bucket_failed(UNUSED struct thread *thread, UNUSED const struct cleanup *cleanup)
{
    waiting()->launching_reducer = 0;
}

HOOK_EVERY_COPY(REDUCE_BUCKET, IN_TORCH)
{
    struct thread *thread = thread_current();
    if (!thread)
        return hook_call_original(call);
    waiting()->launching_reducer = call->a;
    long result = torch_call_original(thread, call, &(struct cleanup){.run = bucket_failed});
    waiting()->launching_reducer = 0;
    return result;
}

// With the spinlock held. Goes on from `*slot`.
static struct bucket *next_bucket(const struct works *works, long reducer, size_t *slot)
{
    const struct word_map *map = &works->buckets;
    for (; *slot < map->capacity; ++*slot) {
        uint64_t *words = map->slots + *slot * map->slot_words;
        if (*words && ((struct bucket *)(words + 1))->reducer == reducer)
            return (struct bucket *)(words + 1);
    }
    return NULL;
}

// Buckets are waited for in the order of their launch. Gives the id of the first, or 0.
static uint64_t add_first_bucket(struct works *works, long reducer, struct arguments *arguments,
                                 struct ticket *last)
{
    spinlock_acquire(&works->spinlock);
    const struct bucket *first = NULL, *bucket;
    for (size_t slot = 0; (bucket = next_bucket(works, reducer, &slot)); slot++) {
        first = !first || bucket->ticket.number < first->ticket.number ? bucket : first;
        if (bucket->ticket.number > last->number)
            *last = bucket->ticket;
    }
    struct ticket ticket = first ? first->ticket : (struct ticket){0};
    spinlock_release(&works->spinlock);
    if (ticket.id)
        add_place(&ticket, arguments);
    return ticket.id;
}

// 0 if none is left. Removing one moves the next into its slot.
static uint64_t take_bucket(struct works *works, long reducer, size_t *slot)
{
    spinlock_acquire(&works->spinlock);
    struct bucket *bucket = next_bucket(works, reducer, slot);
    uint64_t id = bucket ? bucket->ticket.id : 0;
    if (bucket)
        word_map_remove(&works->buckets, bucket);
    spinlock_release(&works->spinlock);
    return id;
}

// At the end of the backward pass, DDP waits for all its buckets.
HOOK_EVERY_COPY(FINALIZE_BACKWARD, IN_TORCH)
{
    struct thread *thread = thread_current();
    struct works *works = thread && torch_is_supported() ? works_of_process() : NULL;
    if (!works)
        return hook_call_original(call);
    struct arguments arguments;
    arguments.count = 0;
    struct transfer last;
    memset(&last, 0, sizeof last);
    uint64_t first = add_first_bucket(works, call->a, &arguments, &last.ticket);
    publish_wait(thread, CONSTANT_NAME(NAME_MPI, "DistributedDataParallel.wait"), &last);
    struct span span;
    waiting()->finalizing_reducer = call->a;
    long result =
        wait_in_slice(thread, call, CONSTANT_NAME(NAME_MPI, "DistributedDataParallel.wait"), first,
                      &arguments, &span);
    waiting()->finalizing_reducer = 0;
    if (!(thread = thread_recorded()) || !(works = works_of_process()))
        return result;
    size_t slot = 0;
    for (uint64_t id; (id = take_bucket(works, call->a, &slot));) {
        if (arguments.count == MAX_ARGUMENTS) {
            if (span.name)
                emit(thread, RECORD_DETAIL, 0, &arguments);
            arguments.count = 0;
        }
        ADD_ARGUMENT(&arguments, ARG_COMPLETES, ARGUMENT_KEY, id);
    }
    span_end(thread, span, &arguments);
    return result;
}
