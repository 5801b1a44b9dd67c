// Hooks the blocking calls of libc that no other source observes.
#include "agent/blocking.h"
#include "agent/sampler.h"
#include "agent/signals.h"

static long wait_masked(long a, long b, long c, long d, long e, long f, const struct hook *hook,
                        long mask)
{
    struct thread *thread = this_thread;
    bool blocked = thread && signals_enter_mask(thread, (const sigset_t *)mask);
    long result = blocking_call(a, b, c, d, e, f, hook);
    if (thread)
        signals_leave_mask(thread, blocked);
    return result;
}

#define WAIT(function, cause)                                            \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_##cause) \
    {                                                                    \
        return blocking_call(a, b, c, d, e, f, &hook_##function);        \
    }
#define WAIT_WITH_MASK(function, cause, mask)                            \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_##cause) \
    {                                                                    \
        return wait_masked(a, b, c, d, e, f, &hook_##function, mask);    \
    }
// Later versions only call another function of this list.
#define WAIT_UNTIL_GLIBC(function, cause, minor)                                                 \
    HOOK(long, function, WORDS, IN_LIBC, .waits_for = WAITS_FOR_##cause, .until_glibc = (minor)) \
    {                                                                                            \
        return blocking_call(a, b, c, d, e, f, &hook_##function);                                \
    }

// A sample that falls due just as the thread enters the call must not be handed to the program.
HOOK(long, sigtimedwait, (long set, siginfo_t *info, long timeout), IN_LIBC)
{
    siginfo_t taken;
    int number;
    do
        number = (int)blocking_call(set, (long)&taken, timeout, 0, 0, 0, &hook_sigtimedwait);
    while (number == (int)agent.options.sample_signal && sampler_sent(&taken));
    if (number > 0 && info)
        *info = taken;
    if (this_thread)
        signals_release_held(this_thread);
    return number;
}

// clang-format off
WAIT(clock_nanosleep, TIME) WAIT_UNTIL_GLIBC(nanosleep, TIME, 31) WAIT(pause, THREAD)
WAIT(poll, EVENTS) WAIT(select, EVENTS) WAIT(epoll_wait, EVENTS)
WAIT(accept, DESCRIPTOR) WAIT(accept4, DESCRIPTOR) WAIT(connect, DESCRIPTOR)
WAIT(recv, DESCRIPTOR) WAIT(recvfrom, DESCRIPTOR) WAIT(recvmsg, DESCRIPTOR)
WAIT(send, DESCRIPTOR) WAIT(sendto, DESCRIPTOR) WAIT(sendmsg, DESCRIPTOR)
WAIT(wait4, THREAD) WAIT(waitid, THREAD) WAIT_UNTIL_GLIBC(waitpid, THREAD, 31)
WAIT_WITH_MASK(sigsuspend, THREAD, a) WAIT_WITH_MASK(ppoll, EVENTS, d)
WAIT_WITH_MASK(epoll_pwait, EVENTS, e) WAIT_WITH_MASK(pselect, EVENTS, f)
    // clang-format on
