#include "sources/mpi/polls.h"

// A turn of a polling loop takes less than 2 microseconds, even in Python.
#define LOOP_TURNS_PER_MS 500
// Interrupts and samples look like work, so a run may have this much spinning for each of work.
#define SPIN_PER_WORK 8
// The CPU clock takes a system call. It is read after gaps of 50 microseconds, which is the
// shortest sleep, and after polls that come 200 microseconds after the last reading.
#define CHECKED_GAPS_PER_MS 20
#define CHECKS_PER_MS 5
// A loop that backs off sleeps for about a millisecond at most. A longer sleep has other reasons.
#define LONGEST_BACK_OFF_MS 3
// After so many turns of under a microsecond, only one poll in 17 is timed. That is a prime, so it
// falls on each of a loop's calls in turn.
#define QUICK_TURNS_PER_MS 1000
#define LEAST_QUICK_TURNS 256
#define UNTIMED_POLLS 16

// Since the last reading.
static uint64_t take_off_cpu_ticks(struct poll_run *run, uint64_t now_ticks)
{
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID),
             cpu_ticks = (cpu_ns - run->checked_cpu_ns) / NS_PER_US * agent.options.ticks_per_ms /
                         (NS_PER_MS / NS_PER_US),
             off_ticks = cpu_ns ? excess(now_ticks - run->checked_ticks, cpu_ticks) : 0;
    run->checked_ticks = now_ticks;
    run->checked_cpu_ns = cpu_ns;
    return off_ticks;
}

// Time without a core is neither spinning nor work.
static NOINLINE void weigh_long_gap(struct poll_run *run, uint64_t gap_ticks, uint64_t now_ticks)
{
    uint64_t per_ms = agent.options.ticks_per_ms,
             off_ticks =
                 gap_ticks * CHECKED_GAPS_PER_MS > per_ms ? take_off_cpu_ticks(run, now_ticks) : 0;
    if (this_thread_session->wait_state->waits_ended == run->waits_ended)
        run->work_ticks += excess(gap_ticks, off_ticks);
    else if (2 * off_ticks > gap_ticks && gap_ticks < LONGEST_BACK_OFF_MS * per_ms)
        run->spin_ticks += gap_ticks;
    else
        run->work_ticks += gap_ticks;
    if (run->work_ticks * SPIN_PER_WORK > run->spin_ticks)
        run->start_ticks = 0;
}

void poll_run_reach(struct poll_run *run, uint64_t now_ticks)
{
    uint64_t gap_ticks = excess(now_ticks, run->last_end_ticks), turns = run->untimed + 1,
             turn_ticks = agent.options.ticks_per_ms * turns;
    bool is_quick = (gap_ticks + run->poll_ticks) * QUICK_TURNS_PER_MS < turn_ticks;
    run->quick_turns =
        is_quick ? MIN(run->quick_turns + 1, LEAST_QUICK_TURNS) : run->quick_turns * 7 / 8;
    if (run->untimed) {
        uint64_t untimed_ticks = MIN(run->untimed * run->poll_ticks, gap_ticks);
        tally_add(run->tally, CALLS_TIME, untimed_ticks);
        run->call_ticks += untimed_ticks;
        run->spin_ticks += untimed_ticks;
        gap_ticks -= untimed_ticks;
    }
    run->untimed = run->untimed_left = 0;
    if (gap_ticks * LOOP_TURNS_PER_MS > turn_ticks)
        weigh_long_gap(run, gap_ticks, now_ticks);
    else
        run->spin_ticks += gap_ticks;
}

void poll_run_extend(struct poll_run *run, struct wire_tally *tally, uint64_t start_ticks,
                     uint64_t end_ticks)
{
    if (!run->start_ticks && !tally)
        return;
    if (!run->start_ticks) {
        run->start_ticks = start_ticks;
        run->call_ticks = run->spin_ticks = run->work_ticks = 0;
    }
    run->tally = tally ? tally : run->tally;
    run->call_ticks += end_ticks - start_ticks;
    run->spin_ticks += end_ticks - start_ticks;
    run->last_end_ticks = end_ticks;
    run->poll_ticks = end_ticks - start_ticks;
    if (tally && run->quick_turns == LEAST_QUICK_TURNS && agent.options.slice_price_ticks)
        run->untimed_left = UNTIMED_POLLS;
    run->waits_ended = this_thread_session->wait_state->waits_ended;
    if ((end_ticks - run->checked_ticks) * CHECKS_PER_MS > agent.options.ticks_per_ms)
        take_off_cpu_ticks(run, end_ticks);
}

void poll_run_finish(struct poll_run *run, uint64_t call_start_ticks)
{
    tally_add(run->tally, CALLS_TIME, excess(call_start_ticks - run->start_ticks, run->call_ticks));
    run->start_ticks = 0;
}
