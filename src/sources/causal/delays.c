#include "sources/causal/delays.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/notifiers.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signal_mask.h"
#include "agent/state.h"
#include "bare/hash.h"
#include "sources/causal/account.h"
#include "sources/causal/selection.h"

// The kernel lets a sleep run over by 50 microseconds, so shorter delays are spun.
#define SLEEP_SLACKS_PER_MS 20
// A shorter call did not sleep, and is part of the work around it.
#define SHORTEST_WAITS_PER_MS 100
// A progress point pauses only for delays of over half a millisecond, which can be slept.
#define LONG_DELAYS_PER_MS 2
// A pausing thread notices this soon that the recorder has ended.
#define LONGEST_PAUSE_MS 1000
// Catching up with code that is faster by s takes 1 / (1 - s) times the owed delay: this covers s =
// 90%.
#define LONGEST_CATCH_UP 10

struct thread_delays {
    struct delay_account account;
    uint64_t since_ticks; // the time from here on is not in the account yet
    uint64_t switches;    // the thread's voluntary context switches, as of its last known sleep
    uint64_t unreported_ticks;
    bool is_busy; // waiting, or in this file
};

THREAD_STATE(struct thread_delays, delays_of);

struct causal_page *causal_page;

static void find_page(void)
{
    causal_page = agent.options.causal
                      ? (struct causal_page *)((char *)agent.control + CAUSAL_PAGE_OFFSET)
                      : NULL;
}
ON(session_start, find_page, IN_EVERY_SESSION);

static struct thread_delays *own_delays(void)
{
    const struct thread *thread = thread_recorded();
    return thread ? delays_of_if_made(thread) : NULL;
}

static uint64_t count_switches(void)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

static void open_account(struct thread *thread)
{
    struct thread_delays *own = delays_of(thread);
    if (own)
        *own =
            (struct thread_delays){.account = {.local_delay_ticks = LOAD(causal_page->delay_ticks)},
                                   .since_ticks = ticks_now(),
                                   .switches = count_switches()};
}
ON(thread_start, open_account, &agent.options.causal);

static uint32_t speedup_pct(void)
{
    return session_alive() ? MIN(LOAD(causal_page->speedup_pct), 100) : 0;
}

static uint64_t owed_ticks(const struct thread_delays *own)
{
    return account_owed(&own->account, LOAD(causal_page->delay_ticks));
}

// Raises the global delay count to this thread's. The others then owe what it was credited with, or
// has overslept.
static void publish(struct thread_delays *own)
{
    uint64_t known = LOAD(causal_page->delay_ticks);
    if (!speedup_pct())
        own->account.local_delay_ticks = MIN(own->account.local_delay_ticks, known);
    while (own->account.local_delay_ticks > known &&
           !COMPARE_SWAP(causal_page->delay_ticks, known, own->account.local_delay_ticks)) {
    }
}

// Pauses for the delay that is owed now. Without `may_spin`, what would have to be spun is left.
static void pause_for_delay(struct thread_delays *own, bool may_spin)
{
    uint64_t start = ticks_now(), now = start, end = start + owed_ticks(own),
             per_ms = agent.options.ticks_per_ms, slack = per_ms / SLEEP_SLACKS_PER_MS;
    for (; now < end && session_alive(); now = ticks_now()) {
        if (end - now > slack) {
            struct timespec time =
                timespec_from_ns(ticks_to_ns(MIN(end - now - slack, LONGEST_PAUSE_MS * per_ms)));
            SYS(nanosleep, &time);
            own->switches = count_switches();
        } else if (!may_spin) {
            break;
        }
    }
    own->account.local_delay_ticks += now - start;
    // Only the pause is skipped: the thread may have been preempted just before it.
    own->since_ticks += now - start;
}

// A thread that this one wakes skips all delays so far, so this one must also execute those that
// are added while it pauses. Less than a sleep's slack is left for later.
static void catch_up(struct thread_delays *own)
{
    uint64_t end = ticks_now() + LONGEST_CATCH_UP * owed_ticks(own);
    do
        pause_for_delay(own, true);
    while (owed_ticks(own) > agent.options.ticks_per_ms / SLEEP_SLACKS_PER_MS &&
           ticks_now() < end && session_alive());
}

// The time that the thread has run since it was last accounted for. If it slept where no hook could
// see it, as on a raw futex, that was a wait for another thread.
static uint64_t take_run_ticks(struct thread_delays *own, uint64_t now)
{
    uint64_t ticks = excess(now, own->since_ticks), per_ms = agent.options.ticks_per_ms;
    own->since_ticks = now;
    account_select(&own->account, LOAD(causal_page->selection));
    if (ticks < per_ms / SLEEP_SLACKS_PER_MS)
        return ticks;
    uint64_t switches = count_switches();
    if (EXCHANGE(own->switches, switches) == switches)
        return ticks;
    account_woken(&own->account, ticks, LOAD(causal_page->delay_ticks));
    return 0;
}

static void settle(struct thread_delays *own)
{
    account_run(&own->account, take_run_ticks(own, ticks_now()), speedup_pct());
    if (owed_ticks(own))
        catch_up(own);
    publish(own);
}

// NULL if a signal handler has interrupted a wait.
static struct thread_delays *claim(void)
{
    struct thread_delays *own = own_delays();
    if (!own || own->is_busy)
        return NULL;
    own->is_busy = true;
    SIGNAL_FENCE();
    return own;
}

static void release(struct thread_delays *own)
{
    SIGNAL_FENCE();
    own->is_busy = false;
}

void delays_settle(void)
{
    struct thread_delays *own = claim();
    if (!own)
        return;
    settle(own);
    release(own);
}

// Short pauses would be spun, which a program that goes by its CPU time takes for work.
void delays_at_progress_point(uint64_t site)
{
    struct thread_delays *own = claim();
    if (!own)
        return;
    account_run(&own->account, take_run_ticks(own, ticks_now()), speedup_pct());
    if (owed_ticks(own) > agent.options.ticks_per_ms / LONG_DELAYS_PER_MS)
        pause_for_delay(own, false);
    publish(own);
    release(own);
    delays_begin_segment(site);
}

void delays_begin_segment(uint64_t site)
{
    struct thread_delays *own = own_delays();
    if (own && !own->is_busy)
        account_begin_segment(&own->account, hash_word(site));
}

static void settle_before_wake(void)
{
    delays_before_wake(0);
}
ON(before_wake, settle_before_wake, &agent.options.causal);

void delays_wait_begin(void)
{
    struct thread_delays *own = claim();
    if (own)
        settle(own);
}

void delays_wait_end(uint64_t site)
{
    struct thread_delays *own = own_delays();
    if (!own || !own->is_busy)
        return;
    uint64_t now = ticks_now(), ticks = excess(now, EXCHANGE(own->since_ticks, now));
    account_woken(&own->account, ticks, LOAD(causal_page->delay_ticks));
    uint64_t switches = ticks > agent.options.ticks_per_ms / SHORTEST_WAITS_PER_MS / 4
                            ? count_switches()
                            : own->switches;
    if (EXCHANGE(own->switches, switches) != switches)
        FETCH_ADD(causal_page->waits, 1);
    release(own);
    delays_begin_segment(site);
}

void delays_wait_cancel(void)
{
    struct thread_delays *own = own_delays();
    if (!own)
        return;
    own->since_ticks = ticks_now();
    own->switches = count_switches();
    release(own);
}

// Records the sample, unless the thread was waiting.
static void take_sample(const struct stack_event *event)
{
    struct thread_delays *own = claim();
    if (!own)
        return;
    struct walked_stack stack = stack_walk(event);
    stack_append(event, stack);
    bool hits = selection_holds(causal_page, stack);
    sampler_count_cost(event->ticks);
    account_sample(&own->account, take_run_ticks(own, ticks_now()), hits, speedup_pct());
    if (hits)
        publish(own);
    pause_for_delay(own, false);
    release(own);
}
ON(take_sample, take_sample, &agent.options.causal);

struct timed_wait {
    struct stack_event event;
    uint64_t ticks;
};

// A stack is recorded for each millisecond of timed waits, since the recorder picks lines to speed
// up from those too.
static void take_timed_wait(void *argument)
{
    struct timed_wait *wait = argument;
    struct thread_delays *own = own_delays();
    struct walked_stack stack = stack_walk(&wait->event);
    if (selection_holds(causal_page, stack))
        account_credit(&own->account, wait->ticks, speedup_pct());
    if ((own->unreported_ticks += wait->ticks) < agent.options.ticks_per_ms)
        return;
    wait->event.weight_ns = ticks_to_ns(EXCHANGE(own->unreported_ticks, 0));
    stack_append(&wait->event, stack);
}

// No thread of the job ended this wait, so the delays are still owed, and the wait can be sped up.
static void end_timed_wait(struct thread_delays *own, const struct hook *hook, uint64_t now)
{
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct timed_wait wait = {.event = {.thread = thread_recorded(),
                                        .kind = RECORD_BLOCKED,
                                        .ticks = now,
                                        .weight_ns = 0,
                                        .innermost = hook->address,
                                        .registers = &registers},
                              .ticks = excess(now, EXCHANGE(own->since_ticks, now))};
    account_select(&own->account, LOAD(causal_page->selection));
    stack_switch(thread_recorded(), take_timed_wait, &wait);
    signals_restore(mask);
    own->switches = count_switches();
    publish(own);
}

static bool was_woken(const struct hook *hook, const long *words, long result, uint64_t start_ticks)
{
    struct stat status = {0};
    bool others_did_io = LOAD(causal_page->stream_ticks) > start_ticks;
    switch (hook->waits_for) {
    case WAITS_FOR_THREAD:
        return (int)result != ETIMEDOUT && ((int)result != -1 || errno != ETIMEDOUT);
    case WAITS_FOR_EVENTS:
        return others_did_io && (int)result != 0;
    case WAITS_FOR_DESCRIPTOR:
        return others_did_io && SYS(fstat, words[0], &status) == 0 && !S_ISREG(status.st_mode) &&
               !S_ISBLK(status.st_mode);
    default:
        return false;
    }
}

long delays_call(const struct hook *hook, const long *words, uint64_t site)
{
    struct thread_delays *own = claim();
    if (own)
        settle(own);
    uint64_t start_ticks = ticks_now();
    if (hook->waits_for == WAITS_FOR_DESCRIPTOR)
        STORE(causal_page->stream_ticks, start_ticks);
    long result = ((word_function *)hook->original)(words[0], words[1], words[2], words[3],
                                                    words[4], words[5]);
    if (!own || own != own_delays())
        return result;
    uint64_t now = ticks_now();
    bool is_long = now - start_ticks > agent.options.ticks_per_ms / SHORTEST_WAITS_PER_MS;
    if (is_long ? was_woken(hook, words, result, start_ticks)
                : hook->waits_for == WAITS_FOR_THREAD) {
        delays_wait_end(site);
        return result;
    }
    if (is_long)
        end_timed_wait(own, hook, now);
    release(own);
    delays_begin_segment(site);
    return result;
}

// An exit closes the process's pipes and wakes its parent.
static void settle_at_exit(void)
{
    delays_settle();
    struct causal_page *page = causal_page;
    STORE(page->stream_ticks, ticks_now());
    if (page->root_pid && page->root_pid != agent.session->pid)
        return;
    uint64_t ticks = delays_virtual_ticks(), known = LOAD(page->exit_ticks);
    while (ticks > known && !COMPARE_SWAP(page->exit_ticks, known, ticks)) {
    }
}
ON(process_exit, settle_at_exit, &agent.options.causal);

uint64_t delays_virtual_ticks(void)
{
    const struct thread_delays *own = own_delays();
    return ticks_now() - (own ? own->account.local_delay_ticks : LOAD(causal_page->delay_ticks));
}
