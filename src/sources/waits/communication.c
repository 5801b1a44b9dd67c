#include "sources/waits/communication.h"

#include "agent/notifiers.h"
#include "agent/state.h"
#include "bare/hash.h"

#define FIRST_CAPACITY 8u

THREAD_STATE(struct open_call, own_call);

static void *carve(size_t bytes, arena_ref *ref)
{
    *ref = arena_carve(&agent.session->arena, bytes);
    void *memory = arena_at(&agent.session->arena, *ref, bytes);
    if (!memory)
        session_count(FAILURE_NO_MEMORY);
    return memory;
}

// A program may start a thread for each request, so those of dead threads are used again.
static struct wire_call *take_record(uint32_t owner)
{
    struct arena_view *arena = &agent.session->arena;
    arena_ref *list = &arena_header(arena)->calls, ref;
    struct wire_call *record = arena_at(arena, LOAD(*list), sizeof *record);
    for (uint64_t left = ARENA_MAX_BYTES / sizeof *record; record && left; left--) {
        uint32_t nobody = 0;
        if (COMPARE_SWAP(record->thread_serial, nobody, owner))
            return record;
        record = arena_at(arena, record->node.next, sizeof *record);
    }
    if ((record = carve(sizeof *record, &ref))) {
        record->thread_serial = owner;
        arena_push(list, ref, &record->node);
    }
    return record;
}

struct open_call *open_call_of(struct thread *thread)
{
    struct open_call *call = own_call(thread);
    if (!call || call->shared)
        return call;
    if (!(call->shared = take_record(thread->serial)))
        return NULL;
    call->shared->completed_ticks = 0;
    call->needs =
        arena_at(&agent.session->arena, call->shared->needs, FIRST_CAPACITY * sizeof *call->needs);
    call->capacity = call->needs ? FIRST_CAPACITY : 0;
    return call;
}

const struct open_call *open_call_if_any(const struct thread *thread)
{
    return own_call_if_made(thread);
}

bool open_call_grow(struct open_call *call)
{
    uint32_t capacity = MAX(4 * call->capacity, FIRST_CAPACITY);
    arena_ref ref;
    struct wire_need *needs = carve(capacity * sizeof *needs, &ref);
    if (!needs)
        return false;
    memcpy(needs, call->needs, call->count * sizeof *needs);
    call->needs = needs;
    call->capacity = capacity;
    call->shared->needs = ref;
    return true;
}

static void release_record(struct thread *thread)
{
    struct open_call *call = own_call_if_made(thread);
    if (!call || !call->shared || !session_alive())
        return;
    open_call_end(call);
    STORE(call->shared->thread_serial, 0);
    call->shared = NULL;
}

ON(thread_release, release_record, IN_EVERY_SESSION);

struct wire_group *group_publish(struct published_group *group)
{
    static struct wire_group nowhere;
    if (!group->ref && (group->shared = carve(sizeof *group->shared, &group->ref)))
        arena_push(&arena_header(&agent.session->arena)->groups, group->ref, &group->shared->node);
    struct wire_group *shared = group->shared = group->ref ? group->shared : &nowhere;
    shared->id = shared->entered = 0;
    shared->name = shared->flags = shared->first_peer = 0;
    return shared;
}

void group_enter_queued(const struct published_group *group, uint64_t number,
                        struct wire_collective collective)
{
    const struct thread *thread = thread_recorded();
    group->shared->flags |= GROUP_QUEUES;
    group->shared->thread_serial = thread ? thread->serial : 0;
    group->shared->ticks = ticks_now();
    group_enter(group, number, collective);
}

static void publish_channel(struct published_group *channel, const struct wire_group *group,
                            uint32_t peer, uint64_t tag, bool sends)
{
    uint64_t sender = sends ? group->rank : peer, receiver = sends ? peer : group->rank;
    struct wire_group *shared = group_publish(channel);
    shared->name = group->name;
    shared->flags = GROUP_IS_CHANNEL;
    shared->rank = !sends;
    shared->size = 2;
    shared->parent = group->id;
    shared->peer = peer;
    STORE(shared->id, hash_word(hash_word(group->id + tag) + (sender << 32 | receiver)));
}

void channel_enter_queued(struct published_group *channel, const struct wire_group *group,
                          uint32_t peer, uint64_t tag, bool sends)
{
    if (!channel->shared)
        publish_channel(channel, group, peer, tag, sends);
    group_enter_queued(channel, channel->shared->entered + 1,
                       (struct wire_collective){.name = 0, .root = -1, .count = 0});
}

void recorder_flush_before_abort(void)
{
    struct pending_request pending = request_begin(REQUEST_FLUSH, 0);
    if (pending.request)
        request_send(&pending, true);
    if (request_await(&pending))
        request_discard(&pending);
}
