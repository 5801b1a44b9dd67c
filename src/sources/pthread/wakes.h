// Who ends the waits on locks, conditions, semaphores and barriers. These wrap the call that may
// block, or come just before the one that releases.
#pragma once
#include "sources/waits/blocking.h"
#include "sources/waits/stamps.h"

// `words` are the call's arguments, of which the first is the object.
long wait_on_lock(const struct hook *hook, const long *words, enum wait_kind kind, uint64_t caller);
long wait_on_spinlock(const struct hook *hook, long lock, uint64_t caller);
long wait_on_condition(const struct hook *hook, const long *words, uint64_t caller);
long wait_on_semaphore(const struct hook *hook, const long *words, uint64_t caller);
long wait_on_barrier(const struct hook *hook, const long *words, uint64_t caller);

// For a lock that is watched.
void stamp_lock(uint64_t lock, bool is_mutex);
void stamp_condition(uint64_t condition);
void stamp_semaphore(uint64_t semaphore);

// glibc has changed where a condition counts its waiters, so they are counted here too.
#define WAITED_CONDITIONS 256

struct waited_condition {
    uint32_t waiters;
    uint64_t mutex; // of the latest. It may be gone, or be another condition's
};

extern __attribute__((
    visibility("hidden"))) struct waited_condition waited_conditions[WAITED_CONDITIONS];

static ALWAYS_INLINE struct waited_condition *waited_condition(uint64_t condition)
{
    return &waited_conditions[(condition >> 4 ^ condition >> 12) % WAITED_CONDITIONS];
}

static ALWAYS_INLINE bool condition_may_have_waiters(uint64_t condition)
{
    return LOAD(waited_condition(condition)->waiters) | LOAD(wake_tables()->shared_waiters);
}

// As glibc has laid it out since 2.21.
struct glibc_semaphore {
    uint32_t value, waiters;
    int32_t is_shared;
};

static ALWAYS_INLINE bool semaphore_has_waiters(uint64_t semaphore)
{
    return LOAD(((const struct glibc_semaphore *)semaphore)->waiters);
}
