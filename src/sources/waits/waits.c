// Hooks the calls of libc that wait for a time or a signal.
#include <errno.h>

#include "agent/sampling/sampler.h"
#include "agent/sampling/signals.h"
#include "sources/waits/blocking.h"
#include "sources/waits/processes.h"

#define SLEEPS(function, ...)                                                                \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_TIME, __VA_ARGS__)           \
    {                                                                                        \
        return blocking_call(&hook_##function, (const long[]){a, b, c, d, e, f}, WAIT_SLEEP, \
                             CALLER);                                                        \
    }
SLEEPS(clock_nanosleep, .until_glibc = 0)
// Later versions only call the other.
SLEEPS(nanosleep, .until_glibc = 31)

static long suspend(const struct hook *hook, long mask, uint64_t caller)
{
    struct wait_report wait = {.kind = WAIT_UNKNOWN, .caller = caller};
    long result;
    if (blocking_call_timed(hook, (const long[]){mask, 0, 0, 0, 0, 0}, &wait, &result)) {
        wait_explain_signal(&wait);
        blocking_account(&wait);
    }
    return result;
}

HOOK(long, pause, (void), IN_LIBC)
{
    return suspend(&hook_pause, 0, CALLER);
}

HOOK(long, sigsuspend, (const sigset_t *mask), IN_LIBC)
{
    struct thread *thread = this_thread;
    bool blocked = thread && signals_enter_mask(thread, mask);
    long result = suspend(&hook_sigsuspend, (long)mask, CALLER);
    if (thread)
        signals_leave_mask(thread, blocked);
    return result;
}

// A sample that falls due just as the thread enters the call must not be handed to the program.
HOOK(long, sigtimedwait, (long set, siginfo_t *info, long timeout), IN_LIBC)
{
    siginfo_t taken;
    long result;
    do {
        struct wait_report wait = {.kind = WAIT_UNKNOWN, .caller = CALLER};
        if (!blocking_call_timed(&hook_sigtimedwait,
                                 (const long[]){set, (long)&taken, timeout, 0, 0, 0}, &wait,
                                 &result))
            continue;
        if ((int)result == SIGCHLD)
            wait_explain_signal(&wait);
        else if ((int)result < 0 && errno == EAGAIN)
            wait.kind = WAIT_TIMEOUT;
        blocking_account(&wait);
    } while ((int)result == (int)agent.options.sample_signal && sampler_sent(&taken));
    if ((int)result > 0 && info)
        *info = taken;
    if (this_thread)
        signals_release_held(this_thread);
    return result;
}
