// Sets of signals as the kernel has them. glibc's leave out the two that it keeps for threads,
// which other runtimes can catch.
#pragma once
#include <fcntl.h>
#include <signal.h>

#include "bare/sys.h"

#define ALL_SIGNALS UINT64_MAX
// How often signals are looked for where signals_open fails.
#define SIGNAL_POLL_MS 100

static inline uint64_t signal_bit(int number)
{
    return number > 0 ? 1ull << (number - 1) : 0;
}

// Real-time signals queue. The others merge while one is pending.
static inline bool signal_queues(int number)
{
    return number >= __SIGRTMIN;
}

// Gives the mask as it was.
static inline uint64_t signals_set_mask(uint64_t mask)
{
    uint64_t before = 0;
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

// Takes one of `set`, if one is pending.
static inline bool signals_take(uint64_t set, siginfo_t *info)
{
    struct timespec no_wait = {0};
    *info = (siginfo_t){0};
    return SYS(rt_sigtimedwait, &set, info, &no_wait, sizeof set) > 0;
}

// A queued signal keeps its value and its sender; the kernel lets nobody forge the others.
static inline void signals_send(int pid, const siginfo_t *info)
{
    if (SYS(rt_sigqueueinfo, pid, info->si_signo, info) < 0)
        kill(pid, info->si_signo);
}

// A descriptor that is readable while any signal is pending, or a negative number.
static inline int signals_open(void)
{
    uint64_t all = ALL_SIGNALS;
    return (int)SYS(signalfd4, -1, &all, sizeof all, O_CLOEXEC);
}

// Between these two, a broken pipe or a limit on the size of files makes a write fail, and does not
// end kymo. The first gives what the second takes.
uint64_t signals_before_write(void);
void signals_after_write(uint64_t mask);

// A scheduler sends notices such as SIGUSR1 to every process of a job. A recorder must outlive
// them.
void signals_ignore_job_notices(void);
