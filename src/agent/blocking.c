#include "agent/blocking.h"

#include <sys/resource.h>

#include "agent/signals.h"
#include "agent/stack.h"

#define WHOLE_SHARE 4096

static uint64_t ns_of_ticks(uint64_t ticks)
{
    uint64_t per_ms = agent.options.ticks_per_ms;
    return ticks / per_ms * NS_PER_MS + ticks % per_ms * NS_PER_MS / per_ms;
}

// The most that the thread can have slept since the last check: a large read may be all work.
static uint64_t take_off_cpu_ns(struct thread_waits *waits)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_THREAD, &usage);
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID), wall_ns = monotonic_ns();
    uint64_t off_cpu_ns = excess(wall_ns - waits->checked_wall_ns, cpu_ns - waits->checked_cpu_ns);
    bool slept = (uint64_t)usage.ru_nvcsw != waits->checked_switches;

    waits->checked_wall_ns = wall_ns;
    waits->checked_cpu_ns = cpu_ns;
    waits->checked_switches = (uint64_t)usage.ru_nvcsw;
    return slept ? off_cpu_ns : 0;
}

// For a long wait of that length, or else for one threshold's worth of the short ones.
static uint64_t take_slept_ns(struct thread_waits *waits, uint64_t long_ticks)
{
    uint64_t off_cpu_ns = take_off_cpu_ns(waits), ns = MIN(ns_of_ticks(long_ticks), off_cpu_ns);
    waits->short_slept_ns += MIN(ns_of_ticks(waits->unchecked_ticks), off_cpu_ns - ns);
    waits->unchecked_ticks = 0;
    if (long_ticks)
        return ns;
    uint64_t share = WHOLE_SHARE * agent.options.wait_threshold_ticks / waits->short_ticks;
    ns = waits->short_slept_ns * share / WHOLE_SHARE;
    waits->short_slept_ns -= ns;
    waits->short_ticks -= agent.options.wait_threshold_ticks;
    return ns;
}

void blocking_account(struct thread *thread, uint64_t function, uint64_t start_ticks,
                      uint64_t end_ticks)
{
    // A wait inside this one, in a signal handler or in libc itself, has been counted.
    struct thread_waits *waits = &thread->waits;
    uint64_t ticks = excess(end_ticks, MAX(start_ticks, waits->last_end_ticks)),
             threshold = agent.options.wait_threshold_ticks,
             long_ticks = ticks >= threshold ? ticks : 0;
    waits->short_ticks += ticks - long_ticks;
    waits->unchecked_ticks += ticks - long_ticks;
    waits->last_end_ticks = end_ticks;
    signals_release_held(thread);
    if (!threshold || (!long_ticks && waits->short_ticks < threshold) || !session_alive() ||
        session_is_borrowed())
        return;

    uint64_t mask = signals_block_all();
    // A signal handler's wait may have been charged with the short ones just now.
    uint64_t slept_ns =
        long_ticks || waits->short_ticks >= threshold ? take_slept_ns(waits, long_ticks) : 0;
    struct registers registers;
    registers_from_here(&registers);
    struct stack_event event = {thread, RECORD_BLOCKED, end_ticks, slept_ns, function, &registers};
    if (event.weight_ns && thread_is_recording(thread))
        stack_switch(thread, stack_record, &event);
    signals_restore(mask);
}

long blocking_call(long a, long b, long c, long d, long e, long f, const struct hook *hook)
{
    struct interval time;
    return blocking_call_timed(hook, (const long[]){a, b, c, d, e, f}, &time);
}
