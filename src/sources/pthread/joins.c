// A join is ended by the thread that it waits for, which stamps its own handle as it ends.
#include <errno.h>
#include <pthread.h>

#include "agent/events/spans.h"
#include "sources/waits/blocking.h"
#include "sources/waits/stamps.h"

LOCATE(pthread_self, IN_LIBC);

static void stamp_end(UNUSED struct record_usage *usage)
{
    if (ORIGINAL(pthread_self))
        stamp_now(key_of(KEY_THREAD_END, key_of_address(ORIGINAL(pthread_self)())));
}
ON(thread_usage, stamp_end, IN_EVERY_SESSION);

static long join(const struct hook *hook, const long *words, uint64_t caller)
{
    struct wait_report wait = {.kind = WAIT_JOIN, .object = (uint64_t)words[0], .caller = caller};
    // The handle may be given to a new thread as soon as the call returns, but that has yet to end.
    uint64_t key = key_of(KEY_THREAD_END, key_of_address(wait.object));
    long result;
    bool may_have_slept = blocking_call_timed(hook, words, &wait, &result);
    if ((int)result == 0)
        wait.wake = stamp_read(key, 0);
    else
        wait.kind = (int)result == ETIMEDOUT ? WAIT_TIMEOUT : WAIT_UNKNOWN;
    // Even without a wait, what follows depends on the other thread.
    if (may_have_slept || (wait.end_ticks && wait.wake.thread))
        blocking_account(&wait);
    return result;
}

HOOK(long, pthread_join, (long handle, long value), IN_LIBC, .reports = &agent.options.lock_waits)
{
    struct thread *thread = agent.options.lock_waits ? thread_current() : NULL;
    struct span span = {0};
    if (thread)
        span = span_begin(thread, hook_name(&hook_pthread_join, NAME_PTHREAD), NULL);
    long result = join(&hook_pthread_join, (const long[]){handle, value, 0, 0, 0, 0}, CALLER);
    if (causal_page)
        delays_begin_segment(CALLER);
    span_end(thread_recorded(), span, NULL);
    return result;
}

#define JOINS(function)                                                          \
    HOOK(long, function, WORDS, IN_LIBC)                                         \
    {                                                                            \
        return join(&hook_##function, (const long[]){a, b, c, d, e, f}, CALLER); \
    }
JOINS(pthread_timedjoin_np)
JOINS(pthread_clockjoin_np)
