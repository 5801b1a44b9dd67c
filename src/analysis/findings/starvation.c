#include "analysis/findings/findings.h"
#include "base/units.h"

#define LEAST_WAKE_UPS 10
#define LEAST_WORK_PERCENT 2
#define LEAST_WORK_PERCENT_OF_OTHER_THREAD 10
#define LEAST_WAIT_PERCENT 25
#define LEAST_LEADER_PERCENT 20
#define MOST_STRETCH 5

// A starved thread works in short bursts, which samples are the most likely to miss.
static uint64_t work_ns(const struct worker_thread *thread)
{
    return thread->cpu_ns + profile_unsampled_ns(thread->part, thread->id);
}

// One that only hands out work does next to nothing itself, and helper threads are meant to wait.
static bool could_be_starved(const struct evidence *evidence, const struct worker_thread *thread)
{
    return 100 * thread->awaited_work_ns >= LEAST_WAIT_PERCENT * evidence->wall_ns &&
           thread->track->voluntary_switches >= LEAST_WAKE_UPS &&
           100 * work_ns(thread) >=
               (is_main_thread(thread) ? LEAST_WORK_PERCENT : LEAST_WORK_PERCENT_OF_OTHER_THREAD) *
                   evidence->wall_ns;
}

static uint64_t own_waiting(const struct sampled *stack, UNUSED uint32_t *function,
                            const void *consumer)
{
    return stack_is_of(stack, consumer) && stack->awaits_work ? stack->blocked_ns : 0;
}

static uint64_t others_work(const struct sampled *stack, UNUSED uint32_t *function,
                            const void *context)
{
    const struct worker_thread *consumer = context;
    return stack->part != consumer->part || stack_is_of(stack, consumer) || stack->in_mpi
               ? 0
               : stack->cpu_ns + (stack->awaits_others || !stack->root ? 0 : stack->blocked_ns);
}

// Workers that share their cores take longer than their CPU time. The limit is there because waits
// that are too short to be recorded look the same.
static uint64_t stretched_ns(uint64_t working_ns, const worker_thread_vec *threads,
                             const struct worker_thread *consumer)
{
    uint64_t ns = working_ns;
    VEC_EACH (thread, *threads)
        if (thread != consumer && thread->part == consumer->part && thread->cpu_ns)
            ns += excess(thread->life_ns, thread->blocked_ns + thread->cpu_ns);
    return MIN(ns, MOST_STRETCH * working_ns);
}

void rule_starved_consumer(struct evidence *evidence)
{
    worker_thread_vec threads = evidence_threads(evidence);
    const struct worker_thread *consumer = NULL;
    VEC_EACH (thread, threads)
        if (could_be_starved(evidence, thread) &&
            (!consumer || work_ns(thread) > work_ns(consumer)))
            consumer = thread;
    struct leader work =
        consumer ? evidence_leader(evidence, others_work, consumer) : (struct leader){0};
    if (consumer && consumer->awaited_work_ns >= evidence->notable_ns &&
        2 * stretched_ns(work.all_ns, &threads, consumer) >= consumer->awaited_work_ns &&
        100 * work.spent.total_ns >= LEAST_LEADER_PERCENT * work.all_ns) {
        const char *waiter =
            evidence_name(evidence, evidence_leader(evidence, own_waiting, consumer).function);
        evidence_report(
            evidence,
            (struct finding){
                "starved_consumer", text_copy(waiter),
                text_format("%s waited %s for its workers, which spent %.0f%% of their time in %s.",
                            waiter, format_ns((double)consumer->awaited_work_ns).text,
                            100 * (double)work.spent.total_ns / (double)work.all_ns,
                            evidence_name(evidence, work.function)),
                "Make the workers' function cheaper, or add workers if there are cores for them.",
                consumer->awaited_work_ns, work.function});
    }
    VEC_FREE(threads);
}
