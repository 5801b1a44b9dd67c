#include "sources/waits/blocking.h"

#include <sys/resource.h>

#include "agent/notifiers.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signals.h"
#include "agent/state.h"
#include "sources/waits/wait_records.h"

// The unit of a fixed-point fraction.
#define WHOLE_SHARE 4096
// A call that took 10 microseconds to get what it waited for has most likely slept.
#define LIKELY_SLEEPS_PER_MS 100
// Calls in a signal handler lie inside the wait that it interrupted. Those that are quicker than
// this are counted twice, so that they do not cut off its beginning.
#define SHORTEST_INNER_WAIT_MS 1

struct thread_waits {
    uint64_t short_ticks;     // spent in short waits and not yet charged to a stack
    uint64_t unchecked_ticks; // the part of that since the CPU clock was last read
    uint64_t short_slept_ns;  // how much of the other part was sleep
    uint64_t last_end_ticks;
    uint64_t checked_wall_ns, checked_cpu_ns, checked_switches;
    // How often it has slept, by the kernel's count and its likely sleeps since that was read.
    uint32_t known_sleeps, likely_sleeps, known_preemptions;
    uint64_t counted_until_ticks; // the end of the last call that wait_has_slept was asked about
};

THREAD_FIELD(struct thread_waits, waits_of);

static void read_first_clocks(struct thread *thread)
{
    *waits_of(thread) = (struct thread_waits){
        .checked_wall_ns = monotonic_ns(), .checked_cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID)};
}
ON(thread_start, read_first_clocks, IN_EVERY_SESSION);

static uint64_t ns_of_ticks(uint64_t ticks)
{
    uint64_t per_ms = agent.options.ticks_per_ms;
    return ticks / per_ms * NS_PER_MS + ticks % per_ms * NS_PER_MS / per_ms;
}

static bool read_switches(struct thread_waits *waits, struct rusage *usage)
{
    if (SYS(getrusage, RUSAGE_THREAD, usage) < 0)
        return false;
    waits->known_sleeps = (uint32_t)usage->ru_nvcsw;
    waits->known_preemptions = (uint32_t)usage->ru_nivcsw;
    waits->likely_sleeps = 0;
    return true;
}

bool wait_has_slept(const struct wait_report *wait, bool wakes)
{
    struct thread_waits *waits = waits_of(this_thread), before = *waits;
    struct rusage usage;
    if (!agent.options.wait_threshold_ticks || !read_switches(waits, &usage))
        return true;
    uint32_t sleeps = waits->known_sleeps - before.known_sleeps;
    bool is_likely =
        (!wakes || waits->known_preemptions == before.known_preemptions) &&
        wait->end_ticks - wait->start_ticks > agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS;
    waits->counted_until_ticks = wait->end_ticks;
    return sleeps > before.likely_sleeps || (sleeps && is_likely);
}

// The most that the thread can have slept since the last check: a large read may be all work.
static uint64_t take_off_cpu_ns(struct thread_waits *waits)
{
    struct rusage usage = {0};
    bool counts_switches = read_switches(waits, &usage);
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID), wall_ns = monotonic_ns();
    if (!cpu_ns)
        return 0;
    uint64_t off_cpu_ns = excess(wall_ns - waits->checked_wall_ns, cpu_ns - waits->checked_cpu_ns);
    bool slept = !counts_switches || (uint64_t)usage.ru_nvcsw != waits->checked_switches;

    waits->checked_wall_ns = wall_ns;
    waits->checked_cpu_ns = cpu_ns;
    waits->checked_switches = (uint64_t)usage.ru_nvcsw;
    return slept ? off_cpu_ns : 0;
}

// The sleep to charge: that of a long wait, or without one, of a threshold's worth of short waits.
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

static uint64_t take_sleep_to_charge_ns(struct thread *thread, uint64_t ticks)
{
    struct thread_waits *waits = waits_of(thread);
    uint64_t threshold = agent.options.wait_threshold_ticks,
             long_ticks = ticks >= threshold ? ticks : 0;
    waits->short_ticks += ticks - long_ticks;
    waits->unchecked_ticks += ticks - long_ticks;
    if ((!long_ticks && waits->short_ticks < threshold) || !session_alive() || in_vfork_child())
        return 0;
    uint64_t mask = signals_block_all();
    // A signal handler's wait may have been charged with the short ones just now.
    uint64_t slept_ns =
        long_ticks || waits->short_ticks >= threshold ? take_slept_ns(waits, long_ticks) : 0;
    sampler_check_timer(thread, waits->checked_cpu_ns);
    signals_restore(mask);
    return slept_ns;
}

// Other calls may be all work, so only their sleep counts.
static bool is_worth_own_record(const struct wait_report *wait)
{
    if (wait_is_for_track(wait->kind))
        return true;
    return (wait->kind == WAIT_SLEEP || wait->kind == WAIT_TIMEOUT) &&
           wait->end_ticks - wait->start_ticks >
               agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS;
}

void blocking_account(struct wait_report *wait)
{
    struct thread *thread = thread_recorded();
    signals_release_held(thread);
    if (!agent.options.wait_threshold_ticks)
        return;
    // A wait inside this one, in a signal handler or in libc itself, has been counted.
    struct thread_waits *waits = waits_of(thread);
    wait->start_ticks = MIN(MAX(wait->start_ticks, waits->last_end_ticks), wait->end_ticks);
    uint64_t ticks = wait->end_ticks - wait->start_ticks;
    if (ticks >= SHORTEST_INNER_WAIT_MS * agent.options.ticks_per_ms)
        waits->last_end_ticks = wait->end_ticks;
    bool is_wait = is_worth_own_record(wait);
    waits->likely_sleeps += is_wait && wait->end_ticks != waits->counted_until_ticks &&
                            (!wait->wake.thread || wait->wake.ticks >= wait->start_ticks) &&
                            ticks > agent.options.ticks_per_ms / LIKELY_SLEEPS_PER_MS;
    uint64_t slept_ns = take_sleep_to_charge_ns(thread, ticks);
    const struct wait_state *state = this_thread_session->wait_state;
    if (state->scope_since_ticks) {
        wait->kind = state->scope_kind;
        wait->flags = WAIT_PART;
        wait->object = state->scope_object;
        wait->wake = (struct wake){0};
    }
    if (slept_ns || (!state->scope_since_ticks && is_wait))
        wait_record(thread, wait, slept_ns);
}

long blocking_call(const struct hook *hook, const long *words, enum wait_kind kind, uint64_t caller)
{
    struct wait_report wait = {.kind = kind, .caller = caller};
    long result;
    if (blocking_call_timed(hook, words, &wait, &result))
        blocking_account(&wait);
    return result;
}
