// Threads that wait at a barrier for one of them, and what that one does meanwhile.
#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "base/units.h"

// Work counts as one thread's alone if it does so many times more of it than the others.
#define SERIAL_FACTOR 20

struct team {
    const struct worker_thread *first_waiter, *late;
    uint64_t waiters, mean_wait_ns;
};

struct work {
    uint64_t late_ns, waiters_ns; // the second is a mean
};

static bool is_waiter(const struct team *team, const struct worker_thread *thread)
{
    return threads_share_process(thread, team->first_waiter) &&
           2 * thread->barrier_ns >= team->first_waiter->barrier_ns;
}

static uint64_t work_in(const struct evidence *evidence, const struct worker_thread *thread,
                        uint32_t function)
{
    uint64_t ns = 0;
    VEC_EACH (stack, evidence->stacks)
        ns += stack->culprit == function && stack_is_of(stack, thread) ? stack->cpu_ns : 0;
    return ns;
}

// One that is always last never blocks at the barrier, but then it shares the waiters' work.
static void find_late(const struct evidence *evidence, const worker_thread_vec *threads,
                      struct team *team)
{
    uint32_t shared = evidence_leader(evidence, work_of_thread, team->first_waiter).function;
    VEC_EACH (thread, *threads) {
        if (is_waiter(team, thread)) {
            team->waiters++;
            team->mean_wait_ns += thread->barrier_ns;
        } else if (threads_share_process(thread, team->first_waiter) &&
                   (!team->late || thread->cpu_ns > team->late->cpu_ns) &&
                   (thread->barrier_ns || (shared && work_in(evidence, thread, shared)))) {
            team->late = thread;
        }
    }
    team->mean_wait_ns /= MAX(team->waiters, 1);
}

static void sum_work(const struct evidence *evidence, const worker_thread_vec *threads,
                     const struct team *team, struct work *by_function)
{
    const struct worker_thread *thread = threads->items;
    VEC_EACH (stack, evidence->stacks) {
        thread += !stack_is_of(stack, thread);
        uint64_t ns = stack->at_barrier      ? 0
                      : stack->awaits_others ? stack->cpu_ns
                                             : stack->cpu_ns + stack->blocked_ns;
        if (thread == team->late)
            by_function[stack->culprit].late_ns += ns;
        else if (is_waiter(team, thread))
            by_function[stack->culprit].waiters_ns += ns / MAX(team->waiters, 1);
    }
}

static void judge(struct evidence *evidence, const struct team *team,
                  const struct work *by_function, bool serial)
{
    uint32_t function = 0;
    uint64_t most_ns = 0, surplus_ns = 0;
    for (uint32_t id = 1; id < evidence->profile->functions.count; id++) {
        const struct work *work = &by_function[id];
        uint64_t ns = excess(work->late_ns, work->waiters_ns);
        if ((work->late_ns > SERIAL_FACTOR * work->waiters_ns) != serial)
            continue;
        surplus_ns += ns;
        function = ns > most_ns ? id : function;
        most_ns = MAX(most_ns, ns);
    }
    uint64_t lost_ns = MIN(surplus_ns, excess(team->mean_wait_ns, team->late->barrier_ns)),
             cost_ns = lost_ns - lost_ns / (team->waiters + 1);
    if (cost_ns < evidence->notable_ns)
        return;
    const char *name = evidence_name(evidence, function);
    SCOPED_MEMORY char *others =
        serial
            ? text_copy("alone")
            : text_format("against %s", format_ns((double)by_function[function].waiters_ns).text);
    evidence_report(
        evidence,
        (struct finding){
            serial ? "serial_section" : "thread_imbalance", text_copy(name),
            text_format("At a barrier, %" PRIu64 " thread%s waited %s for thread %" PRIu64
                        ", which spent %s in %s, %s.",
                        team->waiters, team->waiters == 1 ? "" : "s each",
                        format_ns((double)team->mean_wait_ns).text, team->late->track->tid,
                        format_ns((double)by_function[function].late_ns).text, name, others),
            serial ? SERIAL_ADVICE : IMBALANCE_ADVICE, cost_ns, function});
}

void rule_barrier(struct evidence *evidence)
{
    worker_thread_vec threads = evidence_threads(evidence);
    struct team team = {threads.items};
    VEC_EACH (thread, threads)
        if (thread->barrier_ns > team.first_waiter->barrier_ns)
            team.first_waiter = thread;
    if (threads.count && team.first_waiter->barrier_ns >= evidence->notable_ns)
        find_late(evidence, &threads, &team);
    if (team.late) {
        SCOPED_MEMORY struct work *by_function =
            NEW_ARRAY(struct work, evidence->profile->functions.count);
        sum_work(evidence, &threads, &team, by_function);
        judge(evidence, &team, by_function, true);
        judge(evidence, &team, by_function, false);
    }
    VEC_FREE(threads);
}
