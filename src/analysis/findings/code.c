// Calls that take far longer than their like, and the code that most time goes to.
#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "base/units.h"

#define LEAST_CALLS 20
#define OUTLIER_FACTOR 20
#define MOST_HOT_FINDINGS 2
#define LEAST_HOT_PERCENT 15
#define LEAST_HOT_NS (100 * NS_PER_MS)

static uint64_t usual_ns(const struct node_item *node)
{
    return excess(node->finished_ns, node->max_ns) / (node->finished_calls - 1);
}

// By call path, so that the outermost of recursive calls is none. A callee's outlier is its
// callers' too.
void rule_outliers(struct evidence *evidence)
{
    const struct node_item *worst = NULL;
    uint32_t function = 0;
    VEC_EACH (part, evidence->profile->parts) {
        for (uint32_t id = 1; id < node_count(part->catalog); id++) {
            const struct node_item *node = node_at(part->catalog, id);
            const struct known_function *known =
                evidence_function(evidence, part->functions[node->function]);
            if (!part->filter->tracks[node->track] || node->finished_calls < LEAST_CALLS ||
                !(known->is_own || (known->kind == FUNCTION_REGION && !known->source)) ||
                node->max_ns < MAX(evidence->notable_ns, OUTLIER_FACTOR * usual_ns(node)) ||
                (worst && 10 * node->max_ns < 9 * worst->max_ns))
                continue;
            worst = node;
            function = part->functions[node->function];
        }
    }
    if (worst)
        evidence_report(
            evidence,
            (struct finding){
                "outlier_call", text_copy(evidence_name(evidence, function)),
                text_format("One call of %s took %s, and the other %" PRIu64 " took %s on average.",
                            evidence_name(evidence, function),
                            format_ns((double)worst->max_ns).text, worst->finished_calls - 1,
                            format_ns((double)usual_ns(worst)).text),
                "Find that call on the timeline: it may be the first, which warms something up, or "
                "one that waited.",
                worst->max_ns - usual_ns(worst), function});
}

static uint64_t unexplained_work(const struct sampled *stack, uint32_t *function,
                                 const void *context)
{
    const struct evidence *evidence = context;
    *function = stack->loop ? stack->loop : stack->busiest;
    VEC_EACH (finding, evidence->findings)
        if (finding->function &&
            (finding->function == *function ||
             (finding->function == stack->culprit && !text_after(finding->kind, "hot_"))))
            return 0;
    return stack->in_mpi ? 0 : stack->cpu_ns;
}

static void find_hottest_line(const struct evidence *evidence, struct finding *finding)
{
    SCOPED(map_free) struct map by_line = {0};
    uint64_t most_ns = 0;
    VEC_EACH (stack, evidence->stacks) {
        if ((stack->loop ? stack->loop : stack->busiest) != finding->function || !stack->frame ||
            !stack->frame->file || !stack->cpu_ns)
            continue;
        uint64_t ns = map_get(&by_line, stack->frame->line) + stack->cpu_ns;
        map_put(&by_line, stack->frame->line, ns);
        if (ns <= most_ns)
            continue;
        most_ns = ns;
        finding->file = catalog_text(stack->part->catalog, stack->frame->file);
        finding->line = stack->frame->line;
    }
}

void rule_hot_code(struct evidence *evidence)
{
    for (int i = 0; i < MOST_HOT_FINDINGS; i++) {
        struct leader hot = evidence_leader(evidence, unexplained_work, evidence);
        uint64_t cost_ns = evidence_wall_share(evidence, hot.spent);
        if (cost_ns < LEAST_HOT_NS || evidence_percent(evidence, cost_ns) < LEAST_HOT_PERCENT)
            return;
        const struct known_function *function = evidence_function(evidence, hot.function);
        struct finding finding = {
            function->kind == FUNCTION_LOOP ? "hot_loop" : "hot_function",
            text_copy(function->name),
            text_format("%s %s used %s of CPU time, %.0f%% of all.", function->name,
                        function->kind == FUNCTION_PYTHON ? "and the libraries it calls" : "itself",
                        format_ns((double)hot.spent.total_ns).text,
                        100 * (double)hot.spent.total_ns / (double)evidence->cpu_ns),
            function_is_interpreter(function)
                ? "Record with --python to see which Python functions that is."
            : function->kind == FUNCTION_PYTHON ? "--view tree shows what it calls."
                                                : "--view lines shows where in it, and kymo causal "
                                                  "what making it faster would gain.",
            cost_ns,
            hot.function};
        find_hottest_line(evidence, &finding);
        evidence_report(evidence, finding);
    }
}
