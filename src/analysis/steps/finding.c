// Steps that take far longer than the usual ones, for a reason that the profile shows.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/steps/steps.h"
#include "base/units.h"

// A shared host or a lower clock can make everything take twice as long for a while, but not more.
#define MOST_MACHINE_SLOWDOWN 2.5
// The cause's share of a slow step exceeds that of a usual one by at least this, or all has slowed.
#define LEAST_RISE_OF_SHARE 0.15

static bool has_all_slowed_alike(const struct steps *steps)
{
    double usual_ns = (double)steps->series.median_ns, count = (double)steps->slow_count,
           slow_ns = (double)steps->slow_ns / count,
           usual_share = (double)steps->cause.usual_ns / usual_ns,
           slow_share =
               ((double)steps->cause.usual_ns + (double)steps->cause.extra_ns / count) / slow_ns;
    return slow_ns < MOST_MACHINE_SLOWDOWN * usual_ns &&
           slow_share < usual_share + LEAST_RISE_OF_SHARE;
}

// How many steps apart the slow ones lie, or 0 if that varies.
static uint64_t period_of_slow_steps(const struct step_series *series)
{
    size_t last = 0, period = 0, gaps = 0;
    for (size_t i = 1; i < series->items.count; i++) {
        if (!step_is_slow(series, &series->items.items[i]))
            continue;
        if (last && gaps++ && i - last != period)
            return 0;
        period = i - last;
        last = i;
    }
    return gaps > 1 && period > 1 ? period * series->per_item : 0;
}

// The rank that was late in most of the slow steps, as words.
static char *late_rank_text(const struct steps *steps)
{
    SCOPED(map_free) struct map counts = {0};
    for (size_t i = 1; i < steps->series.items.count; i++) {
        const struct step_verdict *verdict = &steps->verdicts[i];
        if (!verdict->has_late_rank || !step_is_slow(&steps->series, &steps->series.items.items[i]))
            continue;
        uint64_t count = map_get(&counts, verdict->late_rank) + 1;
        map_put(&counts, verdict->late_rank, count);
        if (2 * count > steps->slow_count)
            return text_format(" on rank %" PRIu64, verdict->late_rank);
    }
    return text_copy("");
}

// The first may only have warmed something up.
static const struct step_times *slowest_step(const struct step_series *series)
{
    const struct step_times *slowest = &VEC_LAST(series->items);
    for (size_t i = 1; i < series->items.count; i++)
        if (step_ns(&series->items.items[i]) > step_ns(slowest))
            slowest = &series->items.items[i];
    return slowest;
}

void rule_slow_steps(struct evidence *evidence)
{
    const struct steps *steps = profile_steps(evidence->profile);
    const struct step_series *series = &steps->series;
    const struct step_cause *cause = &steps->cause;
    if (!cause->function || steps->cost_ns < evidence->notable_ns || has_all_slowed_alike(steps))
        return;
    VEC_EACH (finding, evidence->findings)
        if (finding->function == cause->function)
            return;
    const char *name = evidence_name(evidence, cause->function);
    uint64_t period = series->has_gaps ? 0 : period_of_slow_steps(series);
    SCOPED_MEMORY char *rank = late_rank_text(steps);
    SCOPED_MEMORY char *which = period ? text_format("One step in every %" PRIu64, period)
                                       : text_format("%" PRIu64 " of %" PRIu64 " steps",
                                                     steps->slow_count * series->per_item,
                                                     series->items.count * series->per_item);
    evidence_report(
        evidence,
        (struct finding){
            .kind = FINDING_SLOW_STEPS,
            .subject = text_copy(name),
            .message = text_format(
                "%s took %s%s, where a usual one takes %s. The difference is %s%s, which %s.",
                which,
                format_ns((double)steps->slow_ns / (double)(steps->slow_count * series->per_item))
                    .text,
                steps->slow_count > 1 ? " on average" : "",
                format_ns((double)series->median_ns / (double)series->per_item).text, name, rank,
                cause->usual_ns ? "takes longer in them" : "usual steps do not run"),
            .advice = "Do that work less often, make it cheaper, or move it off the path of the "
                      "steps. --view steps lists them.",
            .cost_ns = steps->cost_ns,
            .from_ns = slowest_step(series)->start_ns,
            .to_ns = slowest_step(series)->end_ns,
            .function = cause->function});
}
