// How a source publishes its calls that wait for other ranks; see wire/sources/communication.h.
#pragma once
#include "agent/threads/thread.h"
#include "wire/sources/communication.h"

// A thread's own view of its record, which the program could overwrite.
struct open_call {
    struct wire_call *shared;
    struct wire_need *needs;
    uint32_t count, capacity;
    uintptr_t outermost_sp; // of the call of MPI or OpenSHMEM that it is in; 0 outside them
};

// NULL without memory.
struct open_call *open_call_of(struct thread *thread);
// NULL unless the thread has made such a call.
const struct open_call *open_call_if_any(const struct thread *thread);
bool open_call_grow(struct open_call *call);

static ALWAYS_INLINE void open_call_need(struct open_call *call, struct wire_need need)
{
    if (LIKELY(call->count < call->capacity) || open_call_grow(call))
        call->needs[call->count++] = need;
}

// After its needs have been added.
static ALWAYS_INLINE void open_call_begin(struct open_call *call, arena_ref name, bool needs_any,
                                          uint64_t ticks)
{
    struct wire_call *shared = call->shared;
    shared->name = name;
    shared->need_count = call->count;
    shared->needs_any = needs_any;
    STORE(shared->since_ticks, ticks);
}

static ALWAYS_INLINE void open_call_end(struct open_call *call)
{
    call->count = 0;
    call->shared->since_ticks = call->shared->polled_ticks = 0;
}

static ALWAYS_INLINE void open_call_note_message(struct open_call *call, uint64_t id)
{
    call->shared->messages[call->shared->message_count++ % RECENT_MESSAGES] = id;
}

struct published_group {
    struct wire_group *shared; // never NULL once it is published: without memory, nobody reads it
    arena_ref ref;
};

// Takes the record that `group` has had before, if any. The source fills in who it is.
struct wire_group *group_publish(struct published_group *group);

static inline void group_enter(const struct published_group *group, uint64_t number,
                               struct wire_collective collective)
{
    group->shared->recent[number % RECENT_COLLECTIVES] = collective;
    STORE(group->shared->entered, number);
}

// For a call that only queues its work.
void group_enter_queued(const struct published_group *group, uint64_t number,
                        struct wire_collective collective);
// The same for a message. Those from one member to another are counted as a group of those two,
// which is published on first use.
void channel_enter_queued(struct published_group *channel, const struct wire_group *group,
                          uint32_t peer, uint64_t tag, bool sends);

// Once a job aborts, a scheduler may kill the recorder along with the ranks.
void recorder_flush_before_abort(void);
