#include "agent/blocking.h"

#include <sys/resource.h>

#include "agent/signals.h"
#include "agent/stack.h"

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

void blocking_account(struct thread *thread, uint64_t function, uint64_t start_ticks,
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

long blocking_call(long a, long b, long c, long d, long e, long f, const struct hook *hook)
{
    struct interval time;
    return blocking_call_timed(hook, (const long[]){a, b, c, d, e, f}, &time);
}
