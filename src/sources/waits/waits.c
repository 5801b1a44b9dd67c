// Charges the time that a thread sleeps in libc's blocking calls to its stack.
//
// Waits are summed, and the one that takes the sum past a threshold is charged with all of it.
// So a long wait is exact, short ones are sampled by their length, and most calls cost only two
// clock reads. The recorder finds the waits that do not pass through here, or never return.
#include <sys/resource.h>

#include "agent/hook.h"
#include "agent/sampler.h"
#include "agent/signals.h"
#include "agent/stack.h"

// No sleep and wake-up is quicker than about 2 microseconds.
#define SHORTEST_SLEEPS_PER_MS 512

typedef long blocking_call(long, long, long, long, long, long);

// How much of the pending time the thread really slept: a large read may be all work.
static uint64_t take_slept_ns(struct thread_waits *waits)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_THREAD, &usage);
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID), wall_ns = monotonic_ns();
    uint64_t off_cpu_ns = excess(wall_ns - waits->checked_wall_ns, cpu_ns - waits->checked_cpu_ns);
    uint64_t per_ms = agent.options.ticks_per_ms;
    uint64_t pending_ns = waits->pending_ticks / per_ms * NS_PER_MS +
                          waits->pending_ticks % per_ms * NS_PER_MS / per_ms;
    bool slept = (uint64_t)usage.ru_nvcsw != waits->checked_switches;

    waits->pending_ticks = 0;
    waits->checked_wall_ns = wall_ns;
    waits->checked_cpu_ns = cpu_ns;
    waits->checked_switches = (uint64_t)usage.ru_nvcsw;
    return slept ? MIN(pending_ns, off_cpu_ns) : 0;
}

static NOINLINE void wait_account(struct thread *thread, uint64_t function, uint64_t start_ticks,
                                  uint64_t end_ticks)
{
    // A wait inside this one, in a signal handler or in libc itself, has been counted.
    struct thread_waits *waits = &thread->waits;
    waits->pending_ticks += excess(end_ticks, MAX(start_ticks, waits->last_end_ticks));
    waits->last_end_ticks = end_ticks;
    signals_release_held(thread);
    if (!agent.options.wait_threshold_ticks ||
        waits->pending_ticks < agent.options.wait_threshold_ticks || !session_alive() ||
        session_is_borrowed())
        return;

    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct stack_event event = {thread,   RECORD_BLOCKED, end_ticks, take_slept_ns(waits),
                                function, &registers};
    if (event.weight_ns && thread_is_recording(thread))
        stack_switch(thread, stack_record, &event);
    signals_restore(mask);
}

static ALWAYS_INLINE long wait_through(const struct hook *hook, long a, long b, long c, long d,
                                       long e, long f)
{
    blocking_call *call = (blocking_call *)hook->original;
    if (UNLIKELY(!thread_current()))
        return call(a, b, c, d, e, f);
    struct seat *seat = this_lanes->seat;
    uint64_t start_ticks = ticks_now();
    seat->wait_frame = (uintptr_t)__builtin_frame_address(0);
    seat->wait_function = hook->address;
    STORE(seat->wait_since_ticks, start_ticks);

    long result = call(a, b, c, d, e, f);

    // Read again: a signal handler may have forked meanwhile.
    struct thread *thread = this_lanes->thread;
    if (LIKELY(thread)) {
        uint64_t end_ticks = ticks_now();
        STORE(this_lanes->seat->wait_since_ticks, 0);
        if (UNLIKELY(end_ticks - start_ticks > agent.options.ticks_per_ms / SHORTEST_SLEEPS_PER_MS))
            wait_account(thread, hook->address, start_ticks, end_ticks);
    }
    return result;
}

static NOINLINE long wait_plain(long a, long b, long c, long d, long e, long f,
                                const struct hook *hook)
{
    return wait_through(hook, a, b, c, d, e, f);
}

static long wait_masked(long a, long b, long c, long d, long e, long f, const struct hook *hook,
                        long mask)
{
    struct thread *thread = this_thread;
    bool blocked = thread && signals_enter_mask(thread, (const sigset_t *)mask);
    long result = wait_plain(a, b, c, d, e, f, hook);
    if (thread)
        signals_leave_mask(thread, blocked);
    return result;
}

// All their arguments and results are integers or pointers, so one signature serves.
#define WAIT_PARAMETERS (long a, long b, long c, long d, long e, long f)
#define WAIT(function)                                         \
    HOOK(long, function, WAIT_PARAMETERS, IN_LIBC)             \
    {                                                          \
        return wait_plain(a, b, c, d, e, f, &hook_##function); \
    }
#define WAIT_WITH_MASK(function, mask)                                \
    HOOK(long, function, WAIT_PARAMETERS, IN_LIBC)                    \
    {                                                                 \
        return wait_masked(a, b, c, d, e, f, &hook_##function, mask); \
    }
// Later versions only call another function of this list.
#define WAIT_UNTIL_GLIBC(function, minor)                                  \
    HOOK(long, function, WAIT_PARAMETERS, IN_LIBC, .until_glibc = (minor)) \
    {                                                                      \
        return wait_plain(a, b, c, d, e, f, &hook_##function);             \
    }

// clang-format off
WAIT(clock_nanosleep) WAIT_UNTIL_GLIBC(nanosleep, 31) WAIT(pause)
WAIT(read) WAIT(readv) WAIT(pread64) WAIT(write) WAIT(writev) WAIT(pwrite64)
WAIT(fsync) WAIT(fdatasync) WAIT(flock)
WAIT(poll) WAIT(select) WAIT(epoll_wait)
WAIT(accept) WAIT(accept4) WAIT(connect)
WAIT(recv) WAIT(recvfrom) WAIT(recvmsg) WAIT(send) WAIT(sendto) WAIT(sendmsg)
WAIT(wait4) WAIT(waitid) WAIT_UNTIL_GLIBC(waitpid, 31)
WAIT(pthread_cond_wait) WAIT(pthread_cond_timedwait) WAIT(pthread_cond_clockwait)
WAIT(pthread_join) WAIT(pthread_barrier_wait)
WAIT(sem_wait) WAIT(sem_timedwait) WAIT(sem_clockwait)
WAIT_WITH_MASK(sigsuspend, a) WAIT_WITH_MASK(ppoll, d)
WAIT_WITH_MASK(epoll_pwait, e) WAIT_WITH_MASK(pselect, f)
    // clang-format on

    // A sample that falls due just as the thread enters the call must not be handed to the program.
    HOOK(long, sigtimedwait, (long set, siginfo_t *info, long timeout), IN_LIBC)
{
    siginfo_t taken;
    int number;
    do
        number = (int)wait_plain(set, (long)&taken, timeout, 0, 0, 0, &hook_sigtimedwait);
    while (number == (int)agent.options.sample_signal && sampler_sent(&taken));
    if (number > 0 && info)
        *info = taken;
    if (this_thread)
        signals_release_held(this_thread);
    return number;
}
