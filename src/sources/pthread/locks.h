// Accounts for waiting on locks and for holding them.
//
// Taking a free lock only notes the caller's address. Once a thread has had to wait for a lock, the
// lock is *watched*: every hold is timed, until it has been taken many times without a wait.
#pragma once
#include "agent/tally.h"

// X(constant, name, whether it is held)
#define LOCK_KINDS(X)                     \
    X(MUTEX, "mutex", true)               \
    X(RWLOCK, "rwlock", true)             \
    X(SPINLOCK, "spinlock", true)         \
    X(CONDITION, "condition", false)      \
    X(BARRIER, "barrier", false)          \
    X(SEMAPHORE, "semaphore", false)      \
    X(OMP_LOCK, "omp lock", true)         \
    X(OMP_CRITICAL, "omp critical", true) \
    X(OMP_ORDERED, "omp ordered", true)   \
    X(OMP_ATOMIC, "omp atomic", true)

#define LOCK_KIND_CONSTANT(constant, ...) KIND_##constant,
enum lock_kind { LOCK_KINDS(LOCK_KIND_CONSTANT) LOCK_KIND_COUNT };

#define WATCHES 1024
#define LOCK_CHECK_BITS 16

extern __attribute__((visibility("hidden"))) uint64_t watched_locks[WATCHES];

// No multiplication: the atomic instruction that follows waits for all that comes before it.
static ALWAYS_INLINE uint64_t lock_hash(uint64_t lock)
{
    return (uint16_t)((uint32_t)lock >> 3 ^ (uint32_t)lock >> 12);
}

static ALWAYS_INLINE bool lock_is_watched(uint64_t lock)
{
    return LOAD(watched_locks[lock_hash(lock) % WATCHES]) == lock;
}

static ALWAYS_INLINE void lock_note_site(uint64_t lock, uint64_t return_address)
{
    this_lanes->lock_sites[lock_hash(lock) % LOCK_SITES] =
        return_address << LOCK_CHECK_BITS | lock_hash(lock);
}

// 0 if the thread has noted none, or another lock's has replaced it.
static ALWAYS_INLINE uint64_t lock_noted_site(uint64_t lock)
{
    uint64_t site = this_lanes->lock_sites[lock_hash(lock) % LOCK_SITES];
    return site % (1 << LOCK_CHECK_BITS) == lock_hash(lock) ? site >> LOCK_CHECK_BITS : 0;
}

struct lock_attempt {
    struct wire_tally *tally; // NULL if it is not recorded
    uint64_t lock, start_ticks;
    enum lock_kind kind;
    bool must_wait;
    uint64_t holder_site; // of the hold waited for, if its release has not been reported yet
};

// For a lock that is watched, or that the thread must wait for.
struct lock_attempt lock_attempt_begin(enum lock_kind kind, uint64_t lock, uint64_t return_address,
                                       bool must_wait);
void lock_attempt_end(const struct lock_attempt *attempt, bool acquired);
// For a watched lock, before it is released.
void lock_release(enum lock_kind kind, uint64_t lock);
// Instead, if another thread has taken it since.
void lock_release_late(enum lock_kind kind, uint64_t lock);
