#include "sources/nccl/communicators.h"

#include "agent/events/spans.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/waits/communication.h"

#define MAX_PENDING 32u
#define NO_COLOR (-1)
enum { SUCCESS = 0, IN_PROGRESS = 7 };

// All members are given the same one, by value.
struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(long *handle, int size, struct unique_id id, int rank);
int ncclCommInitRankConfig(long *handle, int size, struct unique_id id, int rank, void *config);
LOCATE_EVERY_COPY(ncclCommCount, IN_NCCL);
LOCATE_EVERY_COPY(ncclCommUserRank, IN_NCCL);

struct communicator {
    struct membership membership;     // without a size until the library has been asked
    struct published_group published; // unless the id is not known
    struct word_map channels;         // by peer and direction
    struct word_map children;         // how many have been made, by the way in which they were
};

// In a group or without blocking, a child's handle is stored only after the call has returned.
struct pending_child {
    const long *place;
    uint64_t id;
};

struct communicators {
    uint32_t spinlock, pending_count;
    struct word_map by_handle;
    struct word_map uses; // of each unique id by each rank
    struct pending_child pending[MAX_PENDING];
};

PROCESS_STATE(struct communicators, communicators_of_process);
THREAD_STATE(unsigned, depth_of);

unsigned *nccl_depth(void)
{
    struct thread *thread = thread_current();
    return thread ? depth_of(thread) : NULL;
}

static struct communicators *lock(void)
{
    struct communicators *all = thread_current() ? communicators_of_process() : NULL;
    if (all)
        spinlock_acquire(&all->spinlock);
    return all;
}

static void unlock(struct communicators *all)
{
    if (all)
        spinlock_release(&all->spinlock);
}

static struct communicator *find(const struct communicators *all, long handle)
{
    return all ? word_map_find(&all->by_handle, (uint64_t)handle) : NULL;
}

// Its counts stay published, since other members may still wait for what it has left out.
static void forget(struct communicators *all, long handle)
{
    struct communicator *communicator = find(all, handle);
    if (!communicator)
        return;
    word_map_free(&communicator->channels);
    word_map_free(&communicator->children);
    word_map_remove(&all->by_handle, communicator);
}

static struct communicator *add(struct communicators *all, long handle)
{
    return all && handle && handle != -1
               ? word_map_add(&all->by_handle, (uint64_t)handle, sizeof(struct communicator))
               : NULL;
}

// The place may be gone by now, so nothing is asked about its content until the program uses that.
static void settle_pending(struct communicators *all)
{
    for (uint32_t i = all ? all->pending_count : 0; i--;) {
        long handle = 0;
        if (memory_read_safely(&handle, (uintptr_t)all->pending[i].place, sizeof handle) && !handle)
            continue;
        struct communicator *child = find(all, handle) ? NULL : add(all, handle);
        if (child)
            child->membership.id = all->pending[i].id;
        all->pending[i] = all->pending[--all->pending_count];
    }
}

void communicator_forget(long handle)
{
    struct communicators *all = lock();
    settle_pending(all);
    forget(all, handle);
    unlock(all);
}

struct membership communicator_membership(long handle)
{
    struct communicators *all = lock();
    if (!find(all, handle))
        settle_pending(all);
    const struct communicator *found = find(all, handle);
    struct membership membership = found ? found->membership : (struct membership){0};
    unlock(all);
    return membership;
}

static struct published_group publish(struct membership membership)
{
    struct published_group group = {.shared = NULL, .ref = 0};
    struct wire_group *shared = group_publish(&group);
    shared->rank = membership.rank;
    shared->size = membership.size;
    STORE(shared->id, membership.id);
    return group;
}

static bool ask(const struct hook *declared, const struct hook_copy *copy, long handle,
                uint32_t *answer)
{
    const struct hook *hook = hook_in_same_copy(copy, declared);
    return hook && hook->original && !((int (*)(long, uint32_t *))hook->original)(handle, answer);
}

struct membership communicator_meet(long handle, const struct hook_copy *copy)
{
    struct membership membership = communicator_membership(handle);
    unsigned *depth = nccl_depth();
    if (membership.size || !handle || !depth)
        return membership;
    ++*depth;
    bool is_ready = ask(&hook_ncclCommCount, copy, handle, &membership.size) &&
                    ask(&hook_ncclCommUserRank, copy, handle, &membership.rank);
    --*depth;
    if (!is_ready)
        return (struct membership){0};
    struct communicators *all = lock();
    struct communicator *met = add(all, handle);
    if (met && membership.id && !met->published.shared)
        met->published = publish(membership);
    if (met)
        met->membership = membership;
    unlock(all);
    return membership;
}

// NULL if the call cannot be counted.
static struct published_group *counter_of(struct communicator *communicator,
                                          const struct nccl_call *call)
{
    if (!communicator || !communicator->published.shared)
        return NULL;
    if (!call_is_message(call))
        return &communicator->published;
    return (uint32_t)call->peer < communicator->membership.size
               ? word_map_add(&communicator->channels,
                              (uint64_t)call->peer << 1 | (call->shape == SHAPE_SEND),
                              sizeof(struct published_group))
               : NULL;
}

uint64_t communicator_enter(const struct nccl_call *call)
{
    struct communicators *all = lock();
    struct communicator *communicator = find(all, call->handle);
    struct published_group *counter = counter_of(communicator, call);
    uint64_t result = 0;
    if (counter && call_is_message(call)) {
        channel_enter_queued(counter, communicator->published.shared, (uint32_t)call->peer, 0,
                             call->shape == SHAPE_SEND);
        result = counter->shared->id + counter->shared->entered;
    } else if (counter) {
        result = counter->shared->entered + 1;
        group_enter_queued(counter, result,
                           (struct wire_collective){.name = hook_name(call->hook, NAME_COLLECTIVE),
                                                    .root = call->peer,
                                                    .count = call->count});
    }
    unlock(all);
    return result;
}

void communicator_withdraw(const struct nccl_call *call)
{
    struct communicators *all = lock();
    const struct published_group *counter = counter_of(find(all, call->handle), call);
    if (counter && counter->shared && counter->shared->entered) {
        // It has taken the place of an older one, which is no longer known.
        counter->shared->recent[counter->shared->entered % RECENT_COLLECTIVES].name = 0;
        STORE(counter->shared->entered, counter->shared->entered - 1);
    }
    unlock(all);
}

struct creation {
    struct membership membership;
    struct published_group published;
};

// With NCCL_COMM_ID, every communicator is made from the same id.
static uint64_t next_id(const struct unique_id *unique, int size, int rank)
{
    uint64_t id = hash_bytes(unique, sizeof *unique) + (uint32_t)size;
    struct communicators *all = lock();
    uint64_t *uses =
        all ? word_map_add(&all->uses, hash_word(hash_word(id) + (uint32_t)rank) >> 1, sizeof *uses)
            : NULL;
    id = hash_word(hash_word(id) + (uses ? ++*uses : 1));
    unlock(all);
    return id | 1;
}

// Making one waits for all members. That is collective no. 0, which a member has entered once it
// publishes the group at all.
static struct creation creation_begin(struct hook *hook, const struct unique_id *id, int size,
                                      int rank)
{
    struct thread *thread = thread_current();
    struct open_call *open = thread && id ? open_call_of(thread) : NULL;
    struct creation creation = {.published = {.shared = NULL, .ref = 0}};
    if (!open)
        return creation;
    creation.membership = (struct membership){
        .id = next_id(id, size, rank), .rank = (uint32_t)rank, .size = (uint32_t)size};
    creation.published = publish(creation.membership);
    open->count = 0;
    open_call_need(open, (struct wire_need){.group = creation.published.ref,
                                            .kind = NEED_COLLECTIVE,
                                            .peer = PEER_ANY});
    open_call_begin(open, hook_name(hook, NAME_COLLECTIVE), false, ticks_now());
    return creation;
}

// Without blocking, the call says that it is in progress.
static bool is_accepted(long result)
{
    return (int)result == SUCCESS || (int)result == IN_PROGRESS;
}

static void remember(long handle, struct creation creation)
{
    struct communicators *all = lock();
    forget(all, handle);
    struct communicator *added = add(all, handle);
    if (added) {
        added->membership = creation.membership;
        added->published = creation.published;
    }
    unlock(all);
}

static int creation_end(struct creation creation, const long *handle, int result)
{
    struct thread *thread = thread_recorded();
    struct open_call *open = thread && creation.published.shared ? open_call_of(thread) : NULL;
    if (open)
        open_call_end(open);
    if (open && is_accepted(result) && handle)
        remember(*handle, creation);
    return result;
}

// An id that is passed by value does not fit a hook for every copy.
HOOK(int, ncclCommInitRank, (long *handle, int size, struct unique_id id, int rank), IN_NCCL)
{
    struct creation creation = creation_begin(&hook_ncclCommInitRank, &id, size, rank);
    return creation_end(creation, handle, ORIGINAL(ncclCommInitRank)(handle, size, id, rank));
}

HOOK(int, ncclCommInitRankConfig,
     (long *handle, int size, struct unique_id id, int rank, void *config), IN_NCCL)
{
    struct creation creation = creation_begin(&hook_ncclCommInitRankConfig, &id, size, rank);
    return creation_end(creation, handle,
                        ORIGINAL(ncclCommInitRankConfig)(handle, size, id, rank, config));
}

// (handle, size, rank, the count of ids, the ids, config)
HOOK_EVERY_COPY(ncclCommInitRankScalable, IN_NCCL)
{
    struct creation creation =
        creation_begin(&call->copy->hook, (int)call->d > 0 ? (struct unique_id *)call->e : NULL,
                       (int)call->b, (int)call->c);
    return creation_end(creation, (long *)call->a, (int)hook_call_original(call));
}

// (handles, their count, devices). All members are in this process.
HOOK_EVERY_COPY(ncclCommInitAll, IN_NCCL, ALWAYS_REPORTS)
{
    struct thread *thread = thread_current();
    struct span span = thread
                           ? span_begin(thread, hook_name(&call->copy->hook, NAME_COLLECTIVE), NULL)
                           : (struct span){0};
    long result = hook_call_original(call);
    span_end(thread_recorded(), span, NULL);
    uint64_t id = hash_word(ticks_now() ^ (uint64_t)(thread ? thread->tid : 0) << 40) | 1;
    for (int rank = 0; thread_current() && (int)result == SUCCESS && rank < (int)call->b; rank++) {
        struct membership own = {.id = id, .rank = (uint32_t)rank, .size = (uint32_t)call->b};
        remember(((long *)call->a)[rank],
                 (struct creation){.membership = own, .published = publish(own)});
    }
    return result;
}

// All members that make children in one `way` do so in the same order. 0 if it is not known.
static uint64_t next_child_id(long parent, uint64_t way)
{
    struct communicators *all = lock();
    settle_pending(all);
    struct communicator *known = find(all, parent);
    uint64_t *count = known && known->membership.id
                          ? word_map_add(&known->children, way >> 1, sizeof *count)
                          : NULL,
             id = count ? hash_word(hash_word(known->membership.id + way) + ++*count) : 0;
    unlock(all);
    return id;
}

static long make_child(const struct hook_call *call, const long *place, uint64_t id)
{
    long result = hook_call_original(call);
    struct communicators *all = id && place && is_accepted(result) ? lock() : NULL;
    if (!all)
        return result;
    long handle = LOAD(*place);
    forget(all, handle);
    all->pending_count -= all->pending_count == MAX_PENDING;
    all->pending[all->pending_count++] = (struct pending_child){.place = place, .id = id | 1};
    unlock(all);
    if (handle && (int)result == SUCCESS)
        communicator_meet(handle, call->copy);
    return result;
}

// (parent, color, key, handle, config)
HOOK_EVERY_COPY(ncclCommSplit, IN_NCCL)
{
    uint64_t id = next_child_id(call->a, 0);
    return make_child(call, (long *)call->d,
                      id && (int)call->b != NO_COLOR ? hash_word(id + (uint32_t)call->b) : 0);
}

// (parent, the ranks to leave out, their count, handle, config, flags). Those ranks make no call.
HOOK_EVERY_COPY(ncclCommShrink, IN_NCCL)
{
    uint64_t way = 0;
    for (int i = 0; call->b && i < (int)call->c; i++)
        way += hash_word((uint64_t)((const int *)call->b)[i] + 1);
    return make_child(call, (long *)call->d, next_child_id(call->a, way));
}

// (handle, state). A rank that never uses a child must be known as its member too, or a hang would
// have nobody to blame.
HOOK_EVERY_COPY(ncclCommGetAsyncError, IN_NCCL, .is_optional = true)
{
    long result = hook_call_original(call);
    const unsigned *depth = nccl_depth();
    if (depth && !*depth && (int)result == SUCCESS && *(const int *)call->b == SUCCESS &&
        communicator_membership(call->a).id)
        communicator_meet(call->a, call->copy);
    return result;
}
