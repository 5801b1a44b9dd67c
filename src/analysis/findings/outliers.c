// Calls that take far longer than their like.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "base/units.h"

// With fewer, the mean of the others says little.
#define LEAST_CALLS 20
// Cache misses and preemption make calls vary by several times, but not by this much.
#define OUTLIER_FACTOR 20

static uint64_t usual_ns(const struct node_total *node)
{
    return excess(node->durations.sum_ns, node->durations.max_ns) / (node->durations.count - 1);
}

// Calls are compared within one call path, so the outermost call of a recursion is no outlier. A
// slow callee makes its callers slow too, so of about equal outliers the innermost is reported.
void rule_outliers(struct evidence *evidence)
{
    const struct node_total *worst = NULL;
    uint32_t function = 0;
    VEC_EACH (part, evidence->profile->parts) {
        for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
            const struct node_total *node = part_node(part, id);
            const struct known_function *known =
                evidence_function(evidence, part->functions[node->function]);
            if (!part->filter->tracks[node->track] || node->durations.count < LEAST_CALLS ||
                !(known->is_own || (known->kind == FUNCTION_REGION && !known->source)) ||
                node->durations.max_ns <
                    MAX(evidence->notable_ns, OUTLIER_FACTOR * usual_ns(node)) ||
                (worst && 10 * node->durations.max_ns < 9 * worst->durations.max_ns))
                continue;
            worst = node;
            function = part->functions[node->function];
        }
    }
    if (worst)
        evidence_report(
            evidence,
            (struct finding){.kind = FINDING_OUTLIER_CALL,
                             .subject = text_copy(evidence_name(evidence, function)),
                             .message = text_format("One call of %s took %s, and the other %" PRIu64
                                                    " took %s on average.",
                                                    evidence_name(evidence, function),
                                                    format_ns((double)worst->durations.max_ns).text,
                                                    worst->durations.count - 1,
                                                    format_ns((double)usual_ns(worst)).text),
                             .advice = "Find that call on the timeline: it may be the first, which "
                                       "warms something up, or "
                                       "one that waited.",
                             .cost_ns = worst->durations.max_ns - usual_ns(worst),
                             .function = function});
}
