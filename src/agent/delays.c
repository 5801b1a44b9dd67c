#include "agent/delays.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/ledger.h"
#include "agent/modules.h"
#include "agent/signals.h"
#include "bare/hash.h"

// The kernel lets a sleep run over by 50 microseconds, so shorter delays are spun.
#define SLEEP_SLACKS_PER_MS 20
// A shorter call did not sleep, and is part of the work around it.
#define SHORTEST_WAITS_PER_MS 100
#define LONG_DEBTS_PER_MS 2
#define LONGEST_PAUSE_MS 1000

struct thread_delays {
    struct ledger ledger;
    uint64_t since_ticks; // the time from here on is not in the ledger yet
    uint64_t switches;    // when it last woke from a sleep that we know of
    uint64_t unreported_ticks;
    bool is_busy; // waiting, or in this file
};

static struct thread_delays *own_delays(void)
{
    return this_lanes->thread ? this_lanes->states[STATE_DELAYS] : NULL;
}

static uint64_t count_switches(void)
{
    struct rusage usage = {0};
    SYS(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

void delays_adopt(struct thread *thread)
{
    struct thread_delays *own = THREAD_STATE(thread, STATE_DELAYS, struct thread_delays);
    if (own)
        *own = (struct thread_delays){
            {LOAD(agent.causal->delay_ticks)}, ticks_now(), count_switches()};
}

static uint32_t speedup_pct(void)
{
    return session_alive() ? MIN(LOAD(agent.causal->speedup_pct), 100) : 0;
}

static uint64_t owed_ticks(const struct thread_delays *own)
{
    return ledger_owed(&own->ledger, LOAD(agent.causal->delay_ticks));
}

// What a thread has earned, or has overslept, becomes the others' debt.
static void publish(struct thread_delays *own)
{
    uint64_t known = LOAD(agent.causal->delay_ticks);
    if (!speedup_pct())
        own->ledger.had_ticks = MIN(own->ledger.had_ticks, known);
    while (own->ledger.had_ticks > known &&
           !COMPARE_SWAP(agent.causal->delay_ticks, known, own->ledger.had_ticks)) {
    }
}

// It pays for what was owed at its start: it cannot catch up with a thread that goes on earning.
static void pause_for_debt(struct thread_delays *own, bool to_the_last)
{
    uint64_t start = ticks_now(), now = start, end = start + owed_ticks(own),
             per_ms = agent.options.ticks_per_ms, slack = per_ms / SLEEP_SLACKS_PER_MS;
    for (; now < end && session_alive(); now = ticks_now()) {
        if (end - now > slack) {
            struct timespec time =
                timespec_from_ns(ticks_to_ns(MIN(end - now - slack, LONGEST_PAUSE_MS * per_ms)));
            SYS(nanosleep, &time);
            own->switches = count_switches();
        } else if (!to_the_last) {
            break;
        }
    }
    own->ledger.had_ticks += now - start;
    own->since_ticks = now;
}

// The time that it has run since it was last accounted for. If it slept where no hook could see it,
// as on a raw futex, that was a wait for another thread.
static uint64_t take_run_ticks(struct thread_delays *own, uint64_t now)
{
    uint64_t ticks = excess(now, own->since_ticks), per_ms = agent.options.ticks_per_ms;
    own->since_ticks = now;
    ledger_select(&own->ledger, LOAD(agent.causal->selection));
    if (ticks < per_ms / SLEEP_SLACKS_PER_MS)
        return ticks;
    uint64_t switches = count_switches();
    if (EXCHANGE(own->switches, switches) == switches)
        return ticks;
    ledger_woken(&own->ledger, ticks, LOAD(agent.causal->delay_ticks));
    return 0;
}

static void settle(struct thread_delays *own)
{
    ledger_run(&own->ledger, take_run_ticks(own, ticks_now()), speedup_pct());
    if (owed_ticks(own))
        pause_for_debt(own, true);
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
void delays_mark(uint64_t site)
{
    struct thread_delays *own = claim();
    if (!own)
        return;
    ledger_run(&own->ledger, take_run_ticks(own, ticks_now()), speedup_pct());
    if (owed_ticks(own) > agent.options.ticks_per_ms / LONG_DEBTS_PER_MS)
        pause_for_debt(own, false);
    publish(own);
    release(own);
    delays_go_on(site);
}

void delays_go_on(uint64_t site)
{
    struct thread_delays *own = own_delays();
    if (own && !own->is_busy)
        ledger_begin_segment(&own->ledger, hash_word(site));
}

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
    ledger_woken(&own->ledger, ticks, LOAD(agent.causal->delay_ticks));
    uint64_t switches = ticks > agent.options.ticks_per_ms / SHORTEST_WAITS_PER_MS / 4
                            ? count_switches()
                            : own->switches;
    if (EXCHANGE(own->switches, switches) != switches)
        FETCH_ADD(agent.causal->waits, 1);
    release(own);
    delays_go_on(site);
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

static bool is_selected(const struct causal_page *page, uint64_t address)
{
    uint32_t low = 0, high = MIN(LOAD(page->range_count), MAX_SELECTED_RANGES);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (page->ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < page->ranges[low - 1].end;
}

static bool holds_selection(struct walked_stack stack)
{
    const struct module_table *modules = modules_acquire();
    bool holds = false;
    for (size_t i = 0; i < stack.count && !holds; i++) {
        const struct module *module = module_table_find(modules, stack.addresses[i]);
        holds = module && module->identity.file == LOAD(agent.causal->file) &&
                is_selected(agent.causal, stack.addresses[i] - module->identity.bias);
    }
    modules_release();
    if (holds)
        FETCH_ADD(agent.causal->selected_samples, 1);
    return holds;
}

void delays_take_sample(const struct stack_event *event)
{
    struct thread_delays *own = claim();
    if (!own)
        return;
    struct walked_stack stack = stack_walk(event);
    stack_append(event, stack);
    bool hits = holds_selection(stack);
    ledger_sample(&own->ledger, take_run_ticks(own, ticks_now()), hits, speedup_pct());
    if (hits)
        publish(own);
    pause_for_debt(own, false);
    release(own);
}

struct timed_wait {
    struct stack_event event;
    uint64_t ticks;
};

// The recorder hears of such waits by the millisecond, and takes its candidates from them too.
static void take_timed_wait(void *argument)
{
    struct timed_wait *wait = argument;
    struct thread_delays *own = own_delays();
    struct walked_stack stack = stack_walk(&wait->event);
    if (holds_selection(stack))
        ledger_earn(&own->ledger, wait->ticks, speedup_pct());
    if ((own->unreported_ticks += wait->ticks) < agent.options.ticks_per_ms)
        return;
    wait->event.weight_ns = ticks_to_ns(EXCHANGE(own->unreported_ticks, 0));
    stack_append(&wait->event, stack);
}

// No thread of the job ended it, so its delays are still due, and it can be sped up itself.
static void end_timed_wait(struct thread_delays *own, const struct hook *hook, uint64_t now)
{
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct timed_wait wait = {
        {this_lanes->thread, RECORD_BLOCKED, now, 0, hook->address, &registers},
        excess(now, EXCHANGE(own->since_ticks, now))};
    ledger_select(&own->ledger, LOAD(agent.causal->selection));
    stack_switch(this_lanes->thread, take_timed_wait, &wait);
    signals_restore(mask);
    own->switches = count_switches();
    publish(own);
}

static bool was_woken(const struct hook *hook, const long *words, long result, uint64_t start_ticks)
{
    struct stat status = {0};
    bool others_did_io = LOAD(agent.causal->stream_ticks) > start_ticks;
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
        STORE(agent.causal->stream_ticks, start_ticks);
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
    delays_go_on(site);
    return result;
}

uint64_t delays_virtual_ticks(void)
{
    const struct thread_delays *own = own_delays();
    return ticks_now() - (own ? own->ledger.had_ticks : LOAD(agent.causal->delay_ticks));
}
