// Accounts for waiting on locks and for holding them.
//
// Taking a free lock only notes the caller's address. Once a thread has had to wait for a lock, the
// lock is *watched*: every hold is timed, until it has been taken many times without a wait.
// A watched lock that looks free has often been handed to a waiter already, so whether a thread
// waited is settled only when it has the lock.
#pragma once
#include "agent/events/tally.h"
#include "agent/state.h"
#include "bare/lock_sites.h"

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

extern __attribute__((visibility("hidden"))) uint64_t watched_locks[WATCHES];

DECLARE_THREAD_SESSION_FIELD(struct lock_sites, lock_sites);

static ALWAYS_INLINE bool lock_is_watched(uint64_t lock)
{
    return LOAD(watched_locks[lock_hash(lock) % WATCHES]) == lock;
}

// Makes the mutex's next release pass the slow path as if it were watched, but only to be stamped.
void lock_flag(uint64_t lock, uint64_t ticks);
// When that was asked for; 0 if the lock is really watched.
uint64_t lock_flagged_ticks(uint64_t lock);
void lock_unwatch(uint64_t lock);

static ALWAYS_INLINE bool lock_is_timed(uint64_t lock)
{
    return lock_is_watched(lock) && !lock_flagged_ticks(lock);
}

static ALWAYS_INLINE uint64_t *lock_site_place(uint64_t lock)
{
    return &lock_sites()->items[lock_hash(lock) % LOCK_SITES];
}

static ALWAYS_INLINE void lock_note_access(uint64_t lock, uint64_t return_address, bool reads)
{
    *lock_site_place(lock) =
        return_address << LOCK_CHECK_BITS | lock_hash(lock) | (reads ? LOCK_SITE_READS : 0);
}

static ALWAYS_INLINE void lock_note_site(uint64_t lock, uint64_t return_address)
{
    lock_note_access(lock, return_address, false);
}

static inline bool lock_may_be_read(uint64_t lock)
{
    uint64_t site = *lock_site_place(lock);
    return lock_site_is_of(site, lock) && site & LOCK_SITE_READS;
}

// 0 if the thread has noted none, or another lock's has replaced it.
static ALWAYS_INLINE uint64_t lock_noted_site(uint64_t lock)
{
    uint64_t site = *lock_site_place(lock) & ~LOCK_SITE_READS;
    return lock_site_is_of(site, lock) ? site >> LOCK_CHECK_BITS : 0;
}

enum lock_expectation { LOCK_CANNOT_WAIT, LOCK_MAY_WAIT, LOCK_MUST_WAIT };

struct lock_attempt {
    struct wire_tally *tally; // NULL if it is not recorded
    uint64_t lock, start_ticks;
    enum lock_kind kind;
    enum lock_expectation expectation;
    uint32_t turns;       // of the watch, at the start
    uint64_t holder_site; // of the hold waited for, if its release has not been reported yet
};

// For a lock that is watched, or that looked taken. With LOCK_MAY_WAIT, look at the lock
// afterwards, and raise the expectation if it is taken: only later holds are noticed here.
struct lock_attempt lock_attempt_begin(enum lock_kind kind, uint64_t lock, uint64_t return_address,
                                       enum lock_expectation expectation);
// Gives the ticks that the thread waited.
uint64_t lock_attempt_end(const struct lock_attempt *attempt, bool acquired);
// For a watched lock, before it is released.
void lock_release(enum lock_kind kind, uint64_t lock);
// Instead of lock_release, if another thread has taken the lock since.
void lock_release_late(enum lock_kind kind, uint64_t lock);
