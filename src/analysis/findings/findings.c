#include "analysis/findings/findings.h"

#include <inttypes.h>

#include "analysis/culprits.h"
#include "analysis/views.h"
#include "bare/text.h"

#define NOTABLE_PERCENT 10
#define LEAST_NOTABLE_NS (20 * NS_PER_MS)

static bool has_any(const char *name, const char *const *parts)
{
    while (*parts && !strstr(name, *parts))
        parts++;
    return *parts;
}

// By the calls of the system at the stack's end. A read may be of a file, but those seldom block.
static void classify_wait(const struct profile *profile, const id_vec *functions,
                          struct sampled *sampled)
{
    static const char *const for_work[] =
        {"cond_", "sem_", "poll", "select", "recv", "syscall", "condition_variable", NULL},
                             *const for_others[] = {"mutex",  "rwlock", "barrier", "join",
                                                    "wait4",  "waitid", "waitpid", "sig",
                                                    "accept", "pause",  NULL};
    for (size_t i = functions->count; i--;) {
        const struct known_function *function = &profile->functions.items[functions->items[i]];
        if (!function_is_runtime(function))
            break;
        sampled->awaits_others |= has_any(function->name, for_others);
        sampled->at_barrier |=
            strstr(function->name, "barrier") && !sampled->in_mpi && !sampled->in_openmp;
        sampled->awaits_work |= has_any(function->name, for_work) ||
                                (text_equal(function->name, "read") && i + 1 == functions->count);
    }
    sampled->awaits_work &= !sampled->awaits_others && !sampled->in_mpi && !sampled->in_openmp;
    sampled->awaits_others |= sampled->awaits_work || sampled->in_mpi || sampled->in_openmp;
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct evidence *evidence = context;
    const struct profile *profile = evidence->profile;
    const struct profile_part *part = stack->part;
    const struct weight_item *weight = stack->weight;
    struct sampled sampled = {part,
                              (uint32_t)weight->track,
                              culprit_of_stack(stack, profile),
                              .samples = weight->samples,
                              weight->cpu_ns,
                              weight->blocked_ns};
    for (size_t i = 0; i < stack->functions.count; i++) {
        uint32_t id = stack->functions.items[i];
        const struct known_function *function = &profile->functions.items[id];
        sampled.in_mpi |= function_is_mpi(function);
        sampled.in_openmp |= text_after(function->module, "libgomp") ||
                             text_after(function->module, "libomp") ||
                             text_after(function->module, "libiomp");
        sampled.root = !sampled.root && function->is_own ? id : sampled.root;
        if (!function_is_runtime(function) && *function->name != '[' &&
            !strstr(function->name, "@plt")) {
            sampled.in_region |= sampled.in_openmp && !text_equal(function->module, "[vdso]");
            sampled.busiest = id;
            sampled.frame = frame_at(part->catalog, stack->frames.items[i]);
        }
    }
    const struct known_function *busiest = &profile->functions.items[sampled.busiest];
    if (profile->functions.items[sampled.culprit].kind == FUNCTION_PYTHON &&
        (function_is_interpreter(busiest) || strstr(busiest->module, ".cpython-"))) {
        sampled.busiest = sampled.culprit;
        sampled.frame = NULL;
    }
    uint32_t open = part->functions[node_at(part->catalog, weight->node)->function];
    sampled.loop = profile->functions.items[open].kind == FUNCTION_LOOP ? open : 0;
    classify_wait(profile, &stack->functions, &sampled);
    VEC_PUSH(evidence->stacks, sampled);
}

static int thread_order(const void *left, const void *right)
{
    const struct sampled *a = left, *b = right;
    return a->part != b->part ? ORDER_OF(a->part, b->part) : ORDER_OF(a->track, b->track);
}

struct leader evidence_leader(const struct evidence *evidence, stack_measure *measure,
                              const void *context)
{
    struct sum {
        struct spent spent;
        const struct sampled *thread;
        uint64_t thread_ns;
    };
    SCOPED_MEMORY struct sum *sums = NEW_ARRAY(struct sum, evidence->profile->functions.count);
    struct leader leader = {0};
    VEC_EACH (stack, evidence->stacks) {
        uint32_t function = stack->culprit;
        uint64_t ns = measure(stack, &function, context);
        struct sum *sum = &sums[function];
        if (!ns)
            continue;
        sum->thread_ns =
            ns + (sum->thread && thread_order(sum->thread, stack) == 0 ? sum->thread_ns : 0);
        sum->thread = stack;
        sum->spent =
            (struct spent){sum->spent.total_ns + ns, MAX(sum->spent.most_ns, sum->thread_ns)};
        leader.all_ns += ns;
        if (function &&
            (function == leader.function || sum->spent.total_ns > leader.spent.total_ns))
            leader = (struct leader){function, sum->spent, leader.all_ns};
    }
    return leader;
}

worker_thread_vec evidence_threads(const struct evidence *evidence)
{
    worker_thread_vec threads = {0};
    VEC_EACH (stack, evidence->stacks) {
        const struct track_item *track = track_at(stack->part->catalog, stack->track);
        if (stack == evidence->stacks.items || thread_order(stack - 1, stack) != 0)
            VEC_PUSH(threads,
                     {stack->part, stack->track, track, profile_track_ns(stack->part, track)});
        struct worker_thread *thread = &VEC_LAST(threads);
        thread->cpu_ns += stack->cpu_ns;
        thread->blocked_ns += stack->blocked_ns;
        thread->awaited_work_ns += stack->awaits_work ? stack->blocked_ns : 0;
        thread->barrier_ns += stack->at_barrier ? stack->blocked_ns : 0;
        thread->root = thread->root ? thread->root : stack->root;
        thread->in_openmp |= stack->in_region;
    }
    return threads;
}

uint64_t work_of_thread(const struct sampled *stack, UNUSED uint32_t *function, const void *context)
{
    return stack_is_of(stack, context) ? stack->cpu_ns : 0;
}

// Time that is spread over threads which run side by side counts once.
uint64_t evidence_wall_share(const struct evidence *evidence, struct spent spent)
{
    uint64_t spread_ns = (uint64_t)((__uint128_t)spent.total_ns * evidence->wall_ns /
                                    MAX(MAX(evidence->cpu_ns, evidence->wall_ns), 1));
    return MIN(MAX(spent.most_ns, spread_ns), evidence->wall_ns);
}

double evidence_percent(const struct evidence *evidence, uint64_t ns)
{
    return 100 * (double)ns / (double)MAX(evidence->wall_ns, 1);
}

void evidence_report(struct evidence *evidence, struct finding finding)
{
    VEC_EACH (known, evidence->findings) {
        if (text_equal(known->kind, finding.kind) && text_equal(known->subject, finding.subject) &&
            known->function == finding.function) {
            free(finding.subject);
            free(finding.message);
            return;
        }
    }
    finding.cost_ns = MIN(finding.cost_ns, evidence->wall_ns);
    VEC_PUSH(evidence->findings, finding);
}

static void put_finding(const struct evidence *evidence, struct table *table,
                        const struct finding *finding)
{
    const struct known_function *function = evidence_function(evidence, finding->function);
    const char *file = finding->file ? finding->file : function->file;
    table_add_row(table, (double)finding->cost_ns);
    table_put_text(table, finding->kind);
    table_put_text(table, finding->subject);
    table_put_text(table, finding->message);
    table_put_number(table, finding->cost_ns);
    table_put_real(table, evidence_percent(evidence, finding->cost_ns), VALUE_NONE);
    table_put_text(table, finding->function ? function->name : NULL);
    table_put_text(table, file);
    table_put_number_if(table, file, finding->file ? finding->line : function->line);
    table_put_text(table, finding->advice);
}

void view_findings(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT}, {"subject", VALUE_TEXT, COLUMN_LABEL},
                  {"message", VALUE_TEXT}, {"cost_ns", VALUE_NS}, {"wall_pct", VALUE_PERCENT},
                  {"function", VALUE_TEXT}, {"file", VALUE_TEXT}, {"line", VALUE_ID},
                  {"advice", VALUE_TEXT});
    // Experiments distort a run.
    if (*fact_text(profile->parts.items->catalog, FACT_CAUSAL))
        return;
    struct evidence evidence = {profile, profile_wall_ns(profile)};
    evidence.notable_ns = MAX(evidence.wall_ns * NOTABLE_PERCENT / 100, LEAST_NOTABLE_NS);
    profile_each_stack(profile, take_stack, &evidence);
    VEC_SORT(evidence.stacks, thread_order);
    VEC_EACH (stack, evidence.stacks)
        evidence.cpu_ns += stack->cpu_ns;
#define APPLY(name) rule_##name(&evidence);
    RULES(APPLY)
    VEC_EACH (finding, evidence.findings) {
        put_finding(&evidence, table, finding);
        free(finding->subject);
        free(finding->message);
    }
    table_sort_by_rank(table);
    VEC_FREE(evidence.findings);
    VEC_FREE(evidence.stacks);
}
