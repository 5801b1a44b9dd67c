#include "sources/pthread/wakes.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

#include "bare/text.h"
#include "sources/pthread/locks.h"
#include "sources/python/gil.h"

#define MUTEX_IS_SHARED 128
#define NAMED_SEMAPHORES 256

struct waited_condition waited_conditions[WAITED_CONDITIONS];

static bool mutex_is_shared(uint64_t mutex)
{
    return ((const pthread_mutex_t *)mutex)->__data.__kind & MUTEX_IS_SHARED;
}

// The thread that holds the lock, as far as the lock says. The recorder finds the process of one
// that holds a shared lock.
static uint64_t holder_of(uint64_t lock, enum wait_kind kind)
{
    const pthread_rwlock_t *rwlock = (const pthread_rwlock_t *)lock;
    int tid = kind == WAIT_MUTEX ? LOAD(((const pthread_mutex_t *)lock)->__data.__owner)
                                 : LOAD(rwlock->__data.__cur_writer);
    bool is_shared = kind == WAIT_MUTEX ? mutex_is_shared(lock) : rwlock->__data.__shared;
    return tid > 0 ? waker_id(is_shared ? 0 : agent.session->recorded_pid, tid) : 0;
}

void stamp_lock(uint64_t lock, bool is_mutex)
{
    // A mutex's word is above 1 if a thread may sleep on it.
    if (!is_mutex || *(volatile uint32_t *)lock > 1)
        stamp_write(key_of_address(lock), wake_now(), lock_flagged_ticks(lock));
}

// The holder stands in for a stamp that is missing: it may be in another process, or have begun its
// release before the lock was watched.
long wait_on_lock(const struct hook *hook, const long *words, enum wait_kind kind, uint64_t caller)
{
    uint64_t lock = (uint64_t)words[0], holder = holder_of(lock, kind);
    struct wait_report wait = {
        .kind = gil_has_mutex(lock) ? WAIT_GIL : kind, .object = lock, .caller = caller};
    long result;
    if (!blocking_call_timed(hook, words, &wait, &result))
        return result;
    if ((int)result == ETIMEDOUT)
        wait.kind = WAIT_TIMEOUT;
    else if (!(wait.wake = wake_of(lock, wait.start_ticks)).thread)
        wait.wake = (struct wake){.thread = holder, .ticks = wait.end_ticks};
    // A watched lock passes here even when it is free.
    if (wait.kind == kind && !wait.wake.thread && !wait_has_slept(&wait, false))
        wait.kind = WAIT_UNKNOWN;
    blocking_account(&wait);
    return result;
}

long wait_on_spinlock(const struct hook *hook, long lock, uint64_t caller)
{
    struct wait_scope scope = wait_begin(WAIT_SPINLOCK, (uint64_t)lock);
    long result = ((long (*)(long))hook->original)(lock);
    wait_end(scope, wake_of((uint64_t)lock, scope.start_ticks), WAIT_SPINS, caller);
    return result;
}

void stamp_condition(uint64_t condition)
{
    if (gil_stamp(condition))
        return;
    struct wake wake = wake_now();
    struct waited_condition *waited = waited_condition(condition);
    if (LOAD(wake_tables()->shared_waiters))
        stamp_write(key_of_shared_address(condition), wake, 0);
    if (!LOAD(waited->waiters))
        return;
    stamp_write(key_of_address(condition), wake, 0);
    lock_flag(waited->mutex, wake.ticks);
}

// A thread that is signalled still needs the mutex. If the signaller, or a thread that was woken
// first, kept that for most of the time since, it was their release that ended the wait.
static struct wake condition_wake(const struct wait_report *wait, uint64_t mutex, bool is_shared)
{
    struct wake signal =
        stamp_read(is_shared ? key_of_shared_address(wait->object) : key_of_address(wait->object),
                   wait->start_ticks);
    struct stamp release = stamp_find(key_of_address(mutex));
    if (!signal.thread || release.wake.ticks < signal.ticks)
        return signal;
    uint64_t held_ticks = release.detail ? excess(release.wake.ticks, release.detail) : 0;
    bool was_kept = held_ticks > (release.wake.ticks - signal.ticks) / 2 &&
                    held_ticks > agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS;
    return release.wake.thread == signal.thread || was_kept ? release.wake : signal;
}

// A waiter that is cancelled stays counted, which only costs needless stamps.
long wait_on_condition(const struct hook *hook, const long *words, uint64_t caller)
{
    uint64_t condition = (uint64_t)words[0], mutex = (uint64_t)words[1];
    if (!agent.options.wait_threshold_ticks)
        return blocking_call(hook, words, WAIT_CONDITION, caller);
    struct wait_report wait = {.kind = WAIT_CONDITION, .object = condition, .caller = caller};
    bool is_shared = mutex_is_shared(mutex);
    uint32_t *waiters =
        is_shared ? &wake_tables()->shared_waiters : &waited_condition(condition)->waiters;
    waited_condition(condition)->mutex = mutex;
    FETCH_ADD(*waiters, 1);
    long result;
    bool may_have_slept = blocking_call_timed(hook, words, &wait, &result);
    bool has_company = FETCH_ADD(*waiters, UINT32_MAX) > 1;
    if (!may_have_slept)
        return result;
    if ((int)result != ETIMEDOUT)
        wait.wake = condition_wake(&wait, mutex, is_shared);
    else
        wait.kind = WAIT_TIMEOUT;
    if (has_company)
        lock_flag(mutex, wait.end_ticks);
    blocking_account(&wait);
    return result;
}

// Processes that open a semaphore by name have it at different addresses.
static struct named_semaphore {
    uint64_t address, key;
} named_semaphores[NAMED_SEMAPHORES];

static struct named_semaphore *named_semaphore(uint64_t address)
{
    return &named_semaphores[address / CPU_MIN_PAGE_BYTES % NAMED_SEMAPHORES];
}

HOOK(long, sem_open, (const char *name, long flags, long mode, long value), IN_LIBC,
     .is_optional = true)
{
    long semaphore =
        ((long (*)(const char *, long, ...))hook_sem_open.original)(name, flags, mode, value);
    if ((sem_t *)semaphore != SEM_FAILED)
        *named_semaphore((uint64_t)semaphore) = (struct named_semaphore){
            .address = (uint64_t)semaphore,
            .key = hash_bytes(text_base_name(name), text_length(text_base_name(name)))};
    return semaphore;
}

static uint64_t semaphore_key(uint64_t semaphore)
{
    if (!((const struct glibc_semaphore *)semaphore)->is_shared)
        return key_of_address(semaphore);
    const struct named_semaphore *named = named_semaphore(semaphore);
    return named->address == semaphore ? named->key : key_of_shared_address(semaphore);
}

void stamp_semaphore(uint64_t semaphore)
{
    stamp_now(semaphore_key(semaphore));
}

long wait_on_semaphore(const struct hook *hook, const long *words, uint64_t caller)
{
    uint64_t semaphore = (uint64_t)words[0], key = semaphore_key(semaphore);
    bool must_wait = !LOAD(((const struct glibc_semaphore *)semaphore)->value);
    struct wait_report wait = {.kind = WAIT_SEMAPHORE, .object = semaphore, .caller = caller};
    long result;
    if (!blocking_call_timed(hook, words, &wait, &result))
        return result;
    if ((int)result == 0)
        wait.wake = stamp_read(key, wait.start_ticks);
    else if (errno == ETIMEDOUT)
        wait.kind = WAIT_TIMEOUT;
    if (!must_wait && !wait.wake.thread)
        wait.kind = WAIT_UNKNOWN;
    blocking_account(&wait);
    return result;
}

// As glibc has laid it out since 2.23.
struct glibc_barrier {
    uint32_t arrivals, current_round, count;
    int32_t is_shared;
};

// Every thread stamps as it comes. The last may be in the next round before the others have woken,
// but no further, so rounds take turns with two keys.
long wait_on_barrier(const struct hook *hook, const long *words, uint64_t caller)
{
    const struct glibc_barrier *barrier = (const struct glibc_barrier *)words[0];
    uint64_t round = LOAD(barrier->arrivals) / MAX(barrier->count, 1),
             address = (uint64_t)words[0] + round % 2,
             key = barrier->is_shared ? key_of_shared_address(address) : key_of_address(address);
    struct wake arrival = wake_now();
    stamp_write(key, arrival, round);
    struct wait_report wait = {
        .kind = WAIT_BARRIER, .object = (uint64_t)words[0], .caller = caller};
    long result;
    if (!blocking_call_timed(hook, words, &wait, &result))
        return result;
    struct stamp last = stamp_find(key);
    if (last.wake.thread == arrival.thread && (int)result == PTHREAD_BARRIER_SERIAL_THREAD)
        wait.kind = WAIT_UNKNOWN;
    else if (last.detail == round)
        wait.wake = last.wake;
    blocking_account(&wait);
    return result;
}
