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

#define WAIT(function)                                            \
    HOOK(long, function, WORDS, IN_LIBC)                          \
    {                                                             \
        return blocking_call(a, b, c, d, e, f, &hook_##function); \
    }
#define WAIT_WITH_MASK(function, mask)                                \
    HOOK(long, function, WORDS, IN_LIBC)                              \
    {                                                                 \
        return wait_masked(a, b, c, d, e, f, &hook_##function, mask); \
    }
// Later versions only call another function of this list.
#define WAIT_UNTIL_GLIBC(function, minor)                         \
    HOOK(long, function, WORDS, IN_LIBC, .until_glibc = (minor))  \
    {                                                             \
        return blocking_call(a, b, c, d, e, f, &hook_##function); \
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
WAIT(clock_nanosleep) WAIT_UNTIL_GLIBC(nanosleep, 31) WAIT(pause)
WAIT(poll) WAIT(select) WAIT(epoll_wait)
WAIT(accept) WAIT(accept4) WAIT(connect)
WAIT(recv) WAIT(recvfrom) WAIT(recvmsg) WAIT(send) WAIT(sendto) WAIT(sendmsg)
WAIT(wait4) WAIT(waitid) WAIT_UNTIL_GLIBC(waitpid, 31)
WAIT_WITH_MASK(sigsuspend, a) WAIT_WITH_MASK(ppoll, d)
WAIT_WITH_MASK(epoll_pwait, e) WAIT_WITH_MASK(pselect, f)
    // clang-format on
