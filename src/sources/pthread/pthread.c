// Hooks the locks of POSIX threads. Whether one is taken is read from its own memory, as glibc has
// laid it out since 2.25, so that the program's call is the only one made.
#include <pthread.h>

#include "agent/events/spans.h"
#include "sources/pthread/locks.h"
#include "sources/pthread/wakes.h"
#include "sources/python/gil.h"

#define FOR_WAITS IN_LIBC, .reports = &agent.options.lock_calls
#define FOR_LOCKS FOR_WAITS, .wanted = &agent.options.hooks_locks

enum { RWLOCK_WRITTEN = 2, RWLOCK_READER_SHIFT = 3 };
enum access { ACCESS_MUTEX, ACCESS_READ, ACCESS_WRITE, ACCESS_SPIN };
enum { ONLY_TRIES = 4 };

static const enum lock_kind kind_of[] = {KIND_MUTEX, KIND_RWLOCK, KIND_RWLOCK, KIND_SPINLOCK};

static ALWAYS_INLINE bool is_taken(enum access access, long lock)
{
    uint32_t word = *(volatile uint32_t *)lock;
    switch (access) {
    case ACCESS_MUTEX:
        return word;
    case ACCESS_READ:
        return word & RWLOCK_WRITTEN;
    case ACCESS_WRITE:
        return word & RWLOCK_WRITTEN || word >> RWLOCK_READER_SHIFT;
    default:
        return (int32_t)word <= 0;
    }
}

static struct span call_begin(struct hook *hook)
{
    if (causal_page)
        delays_settle();
    struct thread *thread = agent.options.lock_calls ? thread_current() : NULL;
    return thread ? span_begin(thread, hook_name(hook, NAME_PTHREAD), NULL) : (struct span){0};
}

static long call_end(struct span span, uint64_t caller, long result)
{
    if (causal_page)
        delays_begin_segment(caller);
    span_end(thread_recorded(), span, NULL);
    return result;
}

static long call_plainly(long a, long b, long c, const struct hook *hook)
{
    return ((long (*)(long, long, long))hook->original)(a, b, c);
}

static bool is_own_mutex(enum access access, long lock)
{
    return access == ACCESS_MUTEX && this_thread &&
           ((const pthread_mutex_t *)lock)->__data.__owner == this_thread->tid;
}

// `mode` is the access and that flag. A seventh argument would give the fast path a stack frame.
static NOINLINE long take_slowly(long lock, long b, long c, struct hook *hook, unsigned mode,
                                 uint64_t caller)
{
    enum access access = mode % ONLY_TRIES;
    bool only_tries = mode & ONLY_TRIES;
    struct span span = call_begin(hook);
    bool must_wait = !only_tries && is_taken(access, lock);
    if (is_own_mutex(access, lock))
        return call_end(span, caller, call_plainly(lock, b, c, hook));
    // A reader that asks to write waits for itself.
    lock_note_access((uint64_t)lock, caller,
                     access == ACCESS_READ || (must_wait && lock_may_be_read((uint64_t)lock)));
    if (causal_page && !only_tries)
        return call_end(span, caller,
                        delays_call(hook, (const long[]){lock, b, c, 0, 0, 0}, caller));
    if (access == ACCESS_MUTEX && gil_has_mutex((uint64_t)lock)) {
        lock_unwatch((uint64_t)lock);
        return call_end(
            span, caller,
            must_wait ? wait_on_lock(hook, (const long[]){lock, b, c, 0, 0, 0}, WAIT_MUTEX, caller)
                      : call_plainly(lock, b, c, hook));
    }
    if (!must_wait && !lock_is_timed((uint64_t)lock))
        return call_end(span, caller, call_plainly(lock, b, c, hook));
    struct lock_attempt attempt = lock_attempt_begin(kind_of[access], (uint64_t)lock, caller,
                                                     only_tries ? LOCK_CANNOT_WAIT : LOCK_MAY_WAIT);
    if (must_wait || (!only_tries && is_taken(access, lock)))
        attempt.expectation = LOCK_MUST_WAIT;
    long result = only_tries ? call_plainly(lock, b, c, hook)
                  : access == ACCESS_SPIN
                      ? wait_on_spinlock(hook, lock, caller)
                      : wait_on_lock(hook, (const long[]){lock, b, c, 0, 0, 0},
                                     access == ACCESS_MUTEX ? WAIT_MUTEX : WAIT_RWLOCK, caller);
    lock_attempt_end(&attempt, (int)result == 0);
    return call_end(span, caller, result);
}

#define TAKES(function, access, only_tries)                                         \
    HOOK(long, function, (long lock, long b, long c), FOR_LOCKS)                    \
    {                                                                               \
        if (UNLIKELY(is_taken(access, lock) || lock_is_watched((uint64_t)lock) ||   \
                     agent.options.passes_every_lock))                              \
            return take_slowly(lock, b, c, &hook_##function,                        \
                               (access) | ((only_tries) ? ONLY_TRIES : 0), CALLER); \
        lock_note_access((uint64_t)lock, CALLER, (access) == ACCESS_READ);          \
        return ((long (*)(long, long, long))hook_##function.original)(lock, b, c);  \
    }

static void release_watched(enum access access, uint64_t lock)
{
    stamp_lock(lock, access == ACCESS_MUTEX);
    lock_release(kind_of[access], lock);
    if (lock_may_be_read(lock))
        *lock_site_place(lock) &= ~LOCK_SITE_READS;
}

static NOINLINE long release_slowly(long lock, struct hook *hook, enum access access,
                                    uint64_t caller)
{
    struct span span = call_begin(hook);
    bool stays_held = access == ACCESS_MUTEX && ((const pthread_mutex_t *)lock)->__data.__count > 1;
    if (lock_is_watched((uint64_t)lock) && !stays_held)
        release_watched(access, (uint64_t)lock);
    return call_end(span, caller, call_plainly(lock, 0, 0, hook));
}

#define RELEASES(function, access)                                                        \
    HOOK(long, function, (long lock), FOR_LOCKS)                                          \
    {                                                                                     \
        if (UNLIKELY(lock_is_watched((uint64_t)lock) || agent.options.passes_every_lock)) \
            return release_slowly(lock, &hook_##function, access, CALLER);                \
        return ((long (*)(long))hook_##function.original)(lock);                          \
    }

// A condition gives up its mutex, and takes it again, by calls that do not pass through our hooks.
static NOINLINE long wait_for(long object, long b, long c, long d, struct hook *hook,
                              enum lock_kind kind, uint64_t caller)
{
    struct span span = call_begin(hook);
    const long words[] = {object, b, c, d, 0, 0};
    if (kind == KIND_CONDITION && gil_has_condition((uint64_t)object, caller))
        return call_end(span, caller, wait_on_gil(hook, words, caller));
    uint64_t mutex = kind == KIND_CONDITION ? (uint64_t)b : 0;
    struct lock_attempt attempt = {0};
    if (kind != KIND_SEMAPHORE || !*(volatile uint32_t *)object)
        attempt = lock_attempt_begin(kind, (uint64_t)object, caller, LOCK_MUST_WAIT);
    if (mutex && lock_is_watched(mutex))
        release_watched(ACCESS_MUTEX, mutex);
    long result = kind == KIND_CONDITION ? wait_on_condition(hook, words, caller)
                  : kind == KIND_BARRIER ? wait_on_barrier(hook, words, caller)
                                         : wait_on_semaphore(hook, words, caller);
    lock_attempt_end(&attempt, false);
    if (mutex)
        lock_note_site(mutex, caller);
    if (mutex && lock_is_timed(mutex)) {
        attempt = lock_attempt_begin(KIND_MUTEX, mutex, caller, LOCK_CANNOT_WAIT);
        lock_attempt_end(&attempt, true);
    }
    return call_end(span, caller, result);
}

#define WAITS(function, kind)                                              \
    HOOK(long, function, (long object, long b, long c, long d), FOR_WAITS) \
    {                                                                      \
        return wait_for(object, b, c, d, &hook_##function, kind, CALLER);  \
    }

static NOINLINE long wake_slowly(long object, struct hook *hook, void (*stamp)(uint64_t),
                                 uint64_t caller)
{
    struct span span = call_begin(hook);
    if (stamp && agent.options.wait_threshold_ticks)
        stamp((uint64_t)object);
    return call_end(span, caller, call_plainly(object, 0, 0, hook));
}

#define WAKES(function, has_waiters, stamp)                                             \
    HOOK(long, function, (long object), FOR_WAITS)                                      \
    {                                                                                   \
        if (UNLIKELY(agent.options.passes_every_lock || has_waiters((uint64_t)object))) \
            return wake_slowly(object, &hook_##function, stamp, CALLER);                \
        return ((long (*)(long))hook_##function.original)(object);                      \
    }

HOOK(long, sem_trywait, (long semaphore), FOR_WAITS, .wanted = &agent.options.lock_calls)
{
    return wake_slowly(semaphore, &hook_sem_trywait, NULL, CALLER);
}

// clang-format off
TAKES(pthread_mutex_lock, ACCESS_MUTEX, false)         TAKES(pthread_mutex_trylock, ACCESS_MUTEX, true)
TAKES(pthread_mutex_timedlock, ACCESS_MUTEX, false)    TAKES(pthread_mutex_clocklock, ACCESS_MUTEX, false)
TAKES(pthread_rwlock_rdlock, ACCESS_READ, false)       TAKES(pthread_rwlock_tryrdlock, ACCESS_READ, true)
TAKES(pthread_rwlock_timedrdlock, ACCESS_READ, false)  TAKES(pthread_rwlock_clockrdlock, ACCESS_READ, false)
TAKES(pthread_rwlock_wrlock, ACCESS_WRITE, false)      TAKES(pthread_rwlock_trywrlock, ACCESS_WRITE, true)
TAKES(pthread_rwlock_timedwrlock, ACCESS_WRITE, false) TAKES(pthread_rwlock_clockwrlock, ACCESS_WRITE, false)
TAKES(pthread_spin_lock, ACCESS_SPIN, false)           TAKES(pthread_spin_trylock, ACCESS_SPIN, true)
RELEASES(pthread_mutex_unlock, ACCESS_MUTEX)
RELEASES(pthread_rwlock_unlock, ACCESS_WRITE)
RELEASES(pthread_spin_unlock, ACCESS_SPIN)
WAITS(pthread_cond_wait, KIND_CONDITION) WAITS(pthread_cond_timedwait, KIND_CONDITION)
WAITS(pthread_cond_clockwait, KIND_CONDITION) WAITS(pthread_barrier_wait, KIND_BARRIER)
WAITS(sem_wait, KIND_SEMAPHORE) WAITS(sem_timedwait, KIND_SEMAPHORE) WAITS(sem_clockwait, KIND_SEMAPHORE)
WAKES(pthread_cond_signal, condition_may_have_waiters, stamp_condition)
WAKES(pthread_cond_broadcast, condition_may_have_waiters, stamp_condition)
WAKES(sem_post, semaphore_has_waiters, stamp_semaphore)
    // clang-format on
