// OpenMP's locks, critical sections and ordered sections. No runtime shows whether one is taken, so
// a table keeps track of that, and sources/pthread/locks.h does the accounting.
#pragma once
#include "sources/causal/delays.h"
#include "sources/pthread/locks.h"
#include "sources/waits/wait.h"

#define TAKEN_SLOTS 256

// Each has a cache line, so that locks do not slow each other. OMPT reports a release once the lock
// is free, when the next owner may already have it. Threads go by their `this_thread_session`.
struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) taken_lock {
    uint64_t lock; // from when a thread asks for it, so that of two at once, one sees the other
    uint64_t site, held;
    const struct thread_session *owner; // of `held`; NULL once that is released
    const struct thread_session *last_owner;
    uint64_t released_ticks; // if it was watched then
    unsigned depth;          // how often the owner has taken a nested lock again
};

_Static_assert(offsetof(struct taken_lock, owner) - offsetof(struct taken_lock, held) ==
                   offsetof(struct lock_owner, session),
               "the recorder reads the two");

extern __attribute__((visibility("hidden"))) struct taken_lock taken_locks[TAKEN_SLOTS];

static ALWAYS_INLINE struct taken_lock *taken_slot(uint64_t lock)
{
    return &taken_locks[lock_hash(lock) % TAKEN_SLOTS];
}

static ALWAYS_INLINE void taken_set_owner(uint64_t lock, uint64_t site, unsigned depth)
{
    struct taken_lock *slot = taken_slot(lock);
    const struct thread_session *self = this_thread_session;
    slot->depth = depth;
    STORE(slot->held, lock);
    STORE(slot->owner, self);
    STORE(slot->last_owner, self);
    STORE(slot->site, site);
    STORE(slot->lock, lock);
}

// `lock` is any number that identifies it.
void openmp_lock_wanted(struct thread *thread, enum lock_kind kind, uint64_t lock, uint64_t caller);
// Instead, before a test, which never waits.
void openmp_lock_tested(struct thread *thread, uint64_t lock, uint64_t caller);
// The thread has waited for its turn at an ordered section, but does not enter.
void openmp_lock_skipped(struct thread *thread, uint64_t lock);
// These two come for each level of a nested lock.
void openmp_lock_acquired(struct thread *thread, uint64_t lock);
void openmp_lock_released(enum lock_kind kind, uint64_t lock);

// The fast path of openmp_lock_wanted, for a free lock that this thread had last. If true, call
// taken_set_owner instead of openmp_lock_acquired. Not for ordered sections.
static ALWAYS_INLINE bool openmp_lock_wanted_quickly(uint64_t lock, uint64_t caller)
{
    struct taken_lock *slot = taken_slot(lock);
    const struct thread_session *self = this_thread_session;
    if (UNLIKELY(!self->thread || causal_page || lock_is_watched(lock) ||
                 LOAD(slot->last_owner) != self || LOAD(slot->owner) || LOAD(slot->lock)))
        return false;
    STORE(slot->lock, lock);
    lock_note_site(lock, caller);
    return true;
}

// The fast path of openmp_lock_released, for a lock that nobody waits for. False if this is not it.
static ALWAYS_INLINE bool openmp_lock_released_quickly(uint64_t lock)
{
    struct taken_lock *slot = taken_slot(lock);
    if (UNLIKELY(LOAD(slot->held) != lock || LOAD(slot->owner) != this_thread_session ||
                 slot->depth || causal_page || lock_is_watched(lock)))
        return false;
    STORE(slot->owner, NULL);
    STORE(slot->lock, 0);
    return true;
}
