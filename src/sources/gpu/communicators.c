#include "sources/gpu/communicators.h"

#include "agent/events/spans.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/waits/communication.h"

// All members are given the same one, by value.
struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(long *handle, int size, struct unique_id id, int rank);
int ncclCommInitRankConfig(long *handle, int size, struct unique_id id, int rank, void *config);
int ncclCommInitRankScalable(long *handle, int size, int rank, int id_count,
                             const struct unique_id *ids, void *config);
int ncclCommSplit(long parent, int color, int key, long *handle, void *config);
int ncclCommCount(long handle, int *size);
int ncclCommUserRank(long handle, int *rank);
LOCATE(ncclCommCount, IN_NCCL);
LOCATE(ncclCommUserRank, IN_NCCL);

struct communicator {
    struct published_group published;
    uint64_t splits;
    struct word_map channels; // by peer and direction
};

struct communicators {
    uint32_t spinlock;
    struct word_map by_handle;
};

PROCESS_STATE(struct communicators, communicators_of_process);

// NULL if it is not known; otherwise the caller holds the lock.
static struct communicator *lock_communicator(long handle)
{
    struct communicators *all = thread_current() ? communicators_of_process() : NULL;
    if (!all)
        return NULL;
    spinlock_acquire(&all->spinlock);
    struct communicator *found = word_map_find(&all->by_handle, (uint64_t)handle);
    if (!found)
        spinlock_release(&all->spinlock);
    return found;
}

static void unlock(void)
{
    spinlock_release(&communicators_of_process()->spinlock);
}

void communicator_enter(long handle, struct hook *hook, long count, int root)
{
    struct communicator *communicator = lock_communicator(handle);
    if (!communicator)
        return;
    group_enter_queued(&communicator->published, communicator->published.shared->entered + 1,
                       (struct wire_collective){.name = hook_name(hook, NAME_COLLECTIVE),
                                                .root = root,
                                                .count = (uint64_t)count});
    unlock();
}

void communicator_transfer(long handle, int peer, bool sends)
{
    struct communicator *communicator = lock_communicator(handle);
    if (!communicator)
        return;
    struct published_group *channel = word_map_add(
        &communicator->channels, (uint64_t)(uint32_t)peer << 1 | sends, sizeof *channel);
    if (channel)
        channel_enter_queued(channel, communicator->published.shared, (uint32_t)peer, 0, sends);
    unlock();
}

// Its counts stay published, since other members may still wait for what it has left out.
void communicator_forget(long handle)
{
    struct communicator *communicator = lock_communicator(handle);
    if (!communicator)
        return;
    word_map_free(&communicator->channels);
    word_map_remove(&communicators_of_process()->by_handle, communicator);
    unlock();
}

static struct published_group publish(uint64_t id, int size, int rank)
{
    struct published_group group = {.shared = NULL, .ref = 0};
    struct wire_group *shared = group_publish(&group);
    shared->rank = (uint32_t)rank;
    shared->size = (uint32_t)size;
    STORE(shared->id, id | 1);
    return group;
}

static void remember(long handle, struct published_group group)
{
    struct communicators *all = communicators_of_process();
    if (!all)
        return;
    communicator_forget(handle);
    spinlock_acquire(&all->spinlock);
    struct communicator *added = word_map_add(&all->by_handle, (uint64_t)handle, sizeof *added);
    if (added)
        added->published = group;
    spinlock_release(&all->spinlock);
}

// Making one waits for all members. That is collective no. 0, which a member has entered once it
// publishes the group at all.
static struct published_group creation_begin(struct hook *hook, const struct unique_id *id,
                                             int size, int rank)
{
    struct thread *thread = thread_current();
    struct open_call *open = thread && id ? open_call_of(thread) : NULL;
    if (!open)
        return (struct published_group){.shared = NULL, .ref = 0};
    struct published_group group = publish(hash_bytes(id, sizeof *id), size, rank);
    open->count = 0;
    open_call_need(
        open, (struct wire_need){.group = group.ref, .kind = NEED_COLLECTIVE, .peer = PEER_ANY});
    open_call_begin(open, hook_name(hook, NAME_COLLECTIVE), false, ticks_now());
    return group;
}

// Without blocking, the call gives the handle at once, and says that it is in progress.
static bool has_made(int result, const long *handle)
{
    enum { SUCCESS = 0, IN_PROGRESS = 7 };
    return (result == SUCCESS || result == IN_PROGRESS) && handle && *handle;
}

static int creation_end(struct published_group group, const long *handle, int result)
{
    struct thread *thread = thread_recorded();
    struct open_call *open = thread && group.shared ? open_call_of(thread) : NULL;
    if (open)
        open_call_end(open);
    if (open && has_made(result, handle))
        remember(*handle, group);
    return result;
}

HOOK(int, ncclCommInitRank, (long *handle, int size, struct unique_id id, int rank), IN_NCCL)
{
    struct published_group group = creation_begin(&hook_ncclCommInitRank, &id, size, rank);
    return creation_end(group, handle, ORIGINAL(ncclCommInitRank)(handle, size, id, rank));
}

HOOK(int, ncclCommInitRankConfig,
     (long *handle, int size, struct unique_id id, int rank, void *config), IN_NCCL)
{
    struct published_group group = creation_begin(&hook_ncclCommInitRankConfig, &id, size, rank);
    return creation_end(group, handle,
                        ORIGINAL(ncclCommInitRankConfig)(handle, size, id, rank, config));
}

HOOK(int, ncclCommInitRankScalable,
     (long *handle, int size, int rank, int id_count, const struct unique_id *ids, void *config),
     IN_NCCL)
{
    struct published_group group =
        creation_begin(&hook_ncclCommInitRankScalable, id_count > 0 ? ids : NULL, size, rank);
    return creation_end(
        group, handle,
        ORIGINAL(ncclCommInitRankScalable)(handle, size, rank, id_count, ids, config));
}

HOOK(int, ncclCommSplit, (long parent, int color, int key, long *handle, void *config), IN_NCCL)
{
    struct communicator *known = lock_communicator(parent);
    uint64_t id = known ? hash_word(known->published.shared->id + ++known->splits) : 0;
    if (known)
        unlock();
    int result = ORIGINAL(ncclCommSplit)(parent, color, key, handle, config), size, rank;
    // Asking a communicator that is still being made is an error, which NCCL logs.
    if (id && !result && has_made(result, handle) && ORIGINAL(ncclCommCount) &&
        ORIGINAL(ncclCommUserRank) && !ORIGINAL(ncclCommCount)(*handle, &size) &&
        !ORIGINAL(ncclCommUserRank)(*handle, &rank))
        remember(*handle, publish(hash_word(id + (uint32_t)color), size, rank));
    return result;
}
