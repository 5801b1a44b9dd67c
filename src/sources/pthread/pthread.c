// Hooks the locks of POSIX threads. Whether one is taken is read from its own memory, as glibc has
// laid it out since 2.25, so that the program's call is the only one made.
#include <pthread.h>

#include "agent/blocking.h"
#include "agent/spans.h"
#include "sources/pthread/locks.h"

#define FOR_WAITS IN_LIBC, .reports = &agent.options.lock_calls
#define FOR_LOCKS FOR_WAITS, .wanted = &agent.options.hooks_locks
#define CALLER ((uintptr_t)__builtin_return_address(0))

enum { RWLOCK_WRITTEN = 2, RWLOCK_READER_SHIFT = 3 };
enum access { ACCESS_MUTEX, ACCESS_READ, ACCESS_WRITE, ACCESS_SPIN };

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
    if (agent.causal)
        delays_settle();
    struct thread *thread = agent.options.lock_calls ? thread_current() : NULL;
    return thread ? span_begin(thread, hook_name(hook, NAME_PTHREAD), NULL) : (struct span){0};
}

static long call_end(struct span span, uint64_t caller, long result)
{
    if (agent.causal)
        delays_go_on(caller);
    span_end(this_lanes->thread, span, NULL);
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

static NOINLINE long take_slowly(long lock, long b, long c, struct hook *hook, enum access access,
                                 uint64_t caller, bool only_tries)
{
    struct span span = call_begin(hook);
    bool must_wait = !only_tries && is_taken(access, lock);
    if (is_own_mutex(access, lock))
        return call_end(span, caller, call_plainly(lock, b, c, hook));
    lock_note_site((uint64_t)lock, caller);
    if (agent.causal && !only_tries)
        return call_end(span, caller,
                        delays_call(hook, (const long[]){lock, b, c, 0, 0, 0}, caller));
    if (!must_wait && !lock_is_watched((uint64_t)lock))
        return call_end(span, caller, call_plainly(lock, b, c, hook));
    struct lock_attempt attempt =
        lock_attempt_begin(kind_of[access], (uint64_t)lock, caller, must_wait);
    long result = must_wait && access != ACCESS_SPIN ? blocking_call(lock, b, c, 0, 0, 0, hook)
                                                     : call_plainly(lock, b, c, hook);
    lock_attempt_end(&attempt, (int)result == 0);
    return call_end(span, caller, result);
}

#define TAKES(function, access, only_tries)                                               \
    HOOK(long, function, (long lock, long b, long c), FOR_LOCKS)                          \
    {                                                                                     \
        if (UNLIKELY(is_taken(access, lock) || lock_is_watched((uint64_t)lock) ||         \
                     agent.options.passes_every_lock))                                    \
            return take_slowly(lock, b, c, &hook_##function, access, CALLER, only_tries); \
        lock_note_site((uint64_t)lock, CALLER);                                           \
        return ((long (*)(long, long, long))hook_##function.original)(lock, b, c);        \
    }

static NOINLINE long release_slowly(long lock, struct hook *hook, enum access access,
                                    uint64_t caller)
{
    struct span span = call_begin(hook);
    bool stays_held = access == ACCESS_MUTEX && ((const pthread_mutex_t *)lock)->__data.__count > 1;
    if (lock_is_watched((uint64_t)lock) && !stays_held)
        lock_release(kind_of[access], (uint64_t)lock);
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
    uint64_t mutex = kind == KIND_CONDITION ? (uint64_t)b : 0;
    struct lock_attempt attempt = {0};
    if (kind != KIND_SEMAPHORE || !*(volatile uint32_t *)object)
        attempt = lock_attempt_begin(kind, (uint64_t)object, caller, true);
    if (mutex && lock_is_watched(mutex))
        lock_release(KIND_MUTEX, mutex);
    long result = blocking_call(object, b, c, d, 0, 0, hook);
    lock_attempt_end(&attempt, false);
    if (mutex)
        lock_note_site(mutex, caller);
    if (mutex && lock_is_watched(mutex)) {
        attempt = lock_attempt_begin(KIND_MUTEX, mutex, caller, false);
        lock_attempt_end(&attempt, true);
    }
    return call_end(span, caller, result);
}

#define WAITS(function, kind)                                              \
    HOOK(long, function, (long object, long b, long c, long d), FOR_WAITS) \
    {                                                                      \
        return wait_for(object, b, c, d, &hook_##function, kind, CALLER);  \
    }

#define WAKES(function, option)                                                      \
    HOOK(long, function, (long object), FOR_WAITS, .wanted = &agent.options.option)  \
    {                                                                                \
        struct span span = call_begin(&hook_##function);                             \
        return call_end(span, CALLER, call_plainly(object, 0, 0, &hook_##function)); \
    }

HOOK(long, pthread_join, (long handle, long result), IN_LIBC, .reports = &agent.options.lock_waits)
{
    struct thread *thread = agent.options.lock_waits ? thread_current() : NULL;
    struct span span = {0};
    if (thread)
        span = span_begin(thread, hook_name(&hook_pthread_join, NAME_PTHREAD), NULL);
    return call_end(span, CALLER, blocking_call(handle, result, 0, 0, 0, 0, &hook_pthread_join));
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
WAKES(pthread_cond_signal, passes_every_lock) WAKES(pthread_cond_broadcast, passes_every_lock)
WAKES(sem_post, passes_every_lock) WAKES(sem_trywait, lock_calls)
    // clang-format on
