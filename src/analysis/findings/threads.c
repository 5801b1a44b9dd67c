// Threads with unequal work, serial sections, and more threads than cores.
#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "analysis/views.h"
#include "base/units.h"

#define LEAST_SERIAL_PERCENT 25
#define LEAST_PARALLEL_PERCENT 10
#define LEAST_THREADS_PER_CORE 1.8

static void judge_regions(struct evidence *evidence)
{
    SCOPED(table_free) struct table regions = {0};
    view_openmp(evidence->profile, &regions);
    size_t processes = 0;
    VEC_EACH (part, evidence->profile->parts)
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            processes += track_at(part->catalog, id)->ranks > 0;
    VEC_EACH (row, regions.rows) {
        const char *name = cell_named(&regions, row, "name")->text;
        uint64_t cost_ns = number_named(&regions, row, "imbalance_ns") / MAX(processes, 1),
                 most_ns = number_named(&regions, row, "max_thread_ns");
        if (cost_ns >= evidence->notable_ns &&
            2 * most_ns > 3 * number_named(&regions, row, "min_thread_ns"))
            evidence_report(
                evidence,
                (struct finding){
                    "thread_imbalance", text_copy(name),
                    text_format(
                        "In %s, thread %" PRIu64 " worked %s, and another only %s.", name,
                        number_named(&regions, row, "busiest_thread"),
                        format_ns((double)most_ns).text,
                        format_ns((double)number_named(&regions, row, "min_thread_ns")).text),
                    IMBALANCE_ADVICE " In OpenMP, try schedule(dynamic).", cost_ns});
    }
}

struct share {
    const struct worker_thread *thread;
    uint32_t root;
    uint64_t cpu_ns, blocked_ns;
};

static void add_to_share(void *context, const struct weighted_stack *stack)
{
    struct share *share = context;
    if (stack->part != share->thread->part || stack->weight->track != share->thread->id)
        return;
    VEC_EACH (function, stack->functions) {
        if (*function == share->root) {
            share->cpu_ns += stack->weight->cpu_ns;
            share->blocked_ns += stack->weight->blocked_ns;
            return;
        }
    }
}

// A main thread that calls its workers' function is one of them for as long as that takes.
static void enlist_main_thread(const struct evidence *evidence, struct worker_thread *thread,
                               uint32_t root)
{
    struct share share = {thread, root};
    profile_each_stack(evidence->profile, add_to_share, &share);
    if (!share.cpu_ns)
        return;
    thread->root = root;
    thread->cpu_ns = share.cpu_ns;
    thread->blocked_ns = share.blocked_ns;
    thread->life_ns = share.cpu_ns + share.blocked_ns;
}

// They run the same function, and began at about the same time.
static bool are_peers(const struct worker_thread *worker, const struct worker_thread *other)
{
    return threads_share_process(worker, other) && worker->root == other->root &&
           (is_main_thread(other) || MAX(worker->track->start_ns, other->track->start_ns) -
                                             MIN(worker->track->start_ns, other->track->start_ns) <
                                         worker->life_ns / 4);
}

static void judge_peers(struct evidence *evidence, const worker_thread_vec *threads,
                        const struct worker_thread *worker)
{
    const struct worker_thread *busiest = worker;
    uint64_t peers = 0, sum_ns = 0, least_ns = UINT64_MAX;
    VEC_EACH (thread, *threads) {
        if (!are_peers(worker, thread))
            continue;
        // The rule for barriers tells more.
        if (thread->barrier_ns >= evidence->notable_ns)
            return;
        peers++;
        sum_ns += thread->cpu_ns;
        least_ns = MIN(least_ns, thread->cpu_ns);
        busiest = thread->cpu_ns > busiest->cpu_ns ? thread : busiest;
    }
    // One that often waits is not what holds the others up.
    if (peers < 2 || busiest->cpu_ns - sum_ns / peers < 3 * evidence->notable_ns / 2 ||
        busiest->cpu_ns <= 2 * least_ns || 4 * busiest->blocked_ns >= busiest->life_ns)
        return;
    uint32_t function = evidence_leader(evidence, work_of_thread, busiest).function;
    evidence_report(
        evidence,
        (struct finding){
            "thread_imbalance", text_copy(evidence_name(evidence, busiest->root)),
            text_format("Of %" PRIu64
                        " threads that run %s, one worked %s, most in %s, and another only %s.",
                        peers, evidence_name(evidence, busiest->root),
                        format_ns((double)busiest->cpu_ns).text, evidence_name(evidence, function),
                        format_ns((double)least_ns).text),
            IMBALANCE_ADVICE, busiest->cpu_ns - sum_ns / peers, function});
}

void rule_imbalance(struct evidence *evidence)
{
    judge_regions(evidence);
    worker_thread_vec threads = evidence_threads(evidence);
    const struct worker_thread *worker = NULL;
    VEC_EACH (thread, threads)
        if (thread->root && !thread->in_openmp && !is_main_thread(thread) &&
            (!worker || thread->cpu_ns > worker->cpu_ns))
            worker = thread;
    VEC_EACH (thread, threads)
        if (worker && is_main_thread(thread) && threads_share_process(thread, worker))
            enlist_main_thread(evidence, thread, worker->root);
    if (worker)
        judge_peers(evidence, &threads, worker);
    VEC_FREE(threads);
}

static uint64_t serial_work(const struct sampled *stack, uint32_t *function,
                            const void *main_thread)
{
    return stack->in_openmp || stack->in_mpi ? 0 : work_of_thread(stack, function, main_thread);
}

// With OpenMP, it is what the main thread does outside regions. Otherwise it is what it does before
// and after its workers' lives.
static void judge_process(struct evidence *evidence, const worker_thread_vec *threads,
                          const struct worker_thread *main_thread)
{
    uint64_t first_ns = UINT64_MAX, last_ns = 0, workers = main_thread->in_openmp;
    VEC_EACH (thread, *threads) {
        if (thread == main_thread || !threads_share_process(thread, main_thread) || !thread->root ||
            100 * thread->cpu_ns < LEAST_PARALLEL_PERCENT * evidence->wall_ns)
            continue;
        workers++;
        first_ns = MIN(first_ns, thread->track->start_ns);
        last_ns = MAX(last_ns, thread->track->start_ns + thread->life_ns);
    }
    struct leader work =
        workers > 1 ? evidence_leader(evidence, serial_work, main_thread) : (struct leader){0};
    uint64_t serial_ns =
        main_thread->in_openmp
            ? work.all_ns
            : MIN(work.all_ns, excess(main_thread->life_ns, excess(last_ns, first_ns)));
    if (workers && 100 * serial_ns >= LEAST_SERIAL_PERCENT * evidence->wall_ns &&
        serial_ns >= evidence->notable_ns)
        evidence_report(
            evidence, (struct finding){
                          "serial_section", text_copy(evidence_name(evidence, work.function)),
                          text_format("For %s only one of %" PRIu64 " threads worked, most in %s.",
                                      format_ns((double)serial_ns).text, workers,
                                      evidence_name(evidence, work.function)),
                          SERIAL_ADVICE, serial_ns - serial_ns / workers, work.function});
}

// Of the process whose main thread worked most.
void rule_serial_section(struct evidence *evidence)
{
    worker_thread_vec threads = evidence_threads(evidence);
    const struct worker_thread *busiest = NULL;
    VEC_EACH (thread, threads)
        if (is_main_thread(thread) && (!busiest || thread->cpu_ns > busiest->cpu_ns))
            busiest = thread;
    if (busiest)
        judge_process(evidence, &threads, busiest);
    VEC_FREE(threads);
}

// It goes by the program's own threads, so that other jobs on the machine raise no alarm.
void rule_oversubscription(struct evidence *evidence)
{
    worker_thread_vec threads = evidence_threads(evidence);
    uint64_t cores = profile_fact(evidence->profile, FACT_CORES), runnable_ns = 0, count = 0;
    VEC_EACH (thread, threads) {
        bool was_preempted =
            thread->track->involuntary_switches > thread->track->voluntary_switches / 8;
        runnable_ns += was_preempted
                           ? MAX(excess(thread->life_ns, thread->blocked_ns), thread->cpu_ns)
                           : thread->cpu_ns;
        count++;
    }
    VEC_FREE(threads);
    double runnable = (double)runnable_ns / (double)MAX(evidence->wall_ns, 1);
    uint64_t cost_ns = excess(runnable_ns, evidence->cpu_ns) / MAX(count, 1);
    if (cores && runnable >= LEAST_THREADS_PER_CORE * (double)cores &&
        3 * evidence->cpu_ns >= cores * evidence->wall_ns && cost_ns >= evidence->notable_ns)
        evidence_report(
            evidence,
            (struct finding){"oversubscription",
                             text_format("%" PRIu64 " core%s", cores, cores == 1 ? "" : "s"),
                             text_format("On average %.1f threads were ready to run on %" PRIu64
                                         " core%s, and each waited %s for its turn.",
                                         runnable, cores, cores == 1 ? "" : "s",
                                         format_ns((double)cost_ns).text),
                             "Use no more threads than cores: check OMP_NUM_THREADS, the number of "
                             "workers, and how ranks are bound.",
                             cost_ns});
}
