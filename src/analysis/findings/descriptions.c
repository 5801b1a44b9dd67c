// Where the rest of the critical path goes: to hot code, or to sleep.
#include "analysis/findings/rules.h"
#include "bare/text.h"
#include "base/units.h"

// The path view has the rest.
#define MOST_HOT_FINDINGS 2
// Above the threshold of the diagnoses, since these are no fault in themselves.
#define LEAST_PERCENT 15
// 25 samples at the default rate.
#define LEAST_NS (100 * NS_PER_MS)

static bool is_worth_telling(const struct evidence *evidence, double ns)
{
    return ns >= LEAST_NS && evidence_percent(evidence, whole_ns(ns)) >= LEAST_PERCENT;
}

// What is left of such a function's time is no news. Memory is another matter than time.
static bool is_diagnosed(const struct evidence *evidence, uint32_t function)
{
    VEC_EACH (finding, evidence->findings)
        if (finding->function == function && finding->kind != FINDING_GROWING_MEMORY &&
            finding_kind_group(finding->kind) != GROUP_DESCRIPTION)
            return true;
    return false;
}

// The traced loop that has most of the function's samples, or 0.
static uint32_t loop_of(const struct evidence *evidence, const struct culprit *culprit)
{
    const struct profile_part *part = work_track(&evidence->work, culprit->track)->part;
    SCOPED(map_free) struct map by_loop = {0};
    uint32_t best = 0;
    VEC_EACH (weight, part->totals.weights) {
        uint32_t loop = part->functions[part_node(part, weight->node)->function];
        if (evidence_function(evidence, loop)->kind != FUNCTION_LOOP || !weight->cpu_ns ||
            user_function_of_site(evidence->profile, part, weight->stack) !=
                culprit->place.function)
            continue;
        map_put(&by_loop, loop, map_get(&by_loop, loop) + weight->cpu_ns);
        best = map_get(&by_loop, loop) > map_get(&by_loop, best) ? loop : best;
    }
    return 2 * (double)map_get(&by_loop, best) > culprit->ns ? best : 0;
}

static const char *advice_for(const struct known_function *function, const struct culprit *culprit)
{
    if (function->kind == FUNCTION_OPERATION)
        return "--view launches has the code that launches it; the vendor's tools can look inside "
               "it.";
    if (function_is_interpreter(function))
        return "Record with Python's frames to see which Python functions that is.";
    if (function->relevance == RELEVANCE_UNNAMED)
        return "Its binary is stripped. For names and lines, install its debug files or record "
               "with --debuginfod.";
    if (culprit->place.callee)
        return "Make that call less often, or on less data. --view tree shows what it does.";
    return culprit->place.file
               ? "--view lines shows where in it, and --view path what making it faster would gain."
               : "--view path shows what making it faster would gain, and --view tree who calls "
                 "it.";
}

// In a pipeline or a script, it is the command that the user can change.
static char *command_sentence(const struct evidence *evidence, const struct culprit *culprit)
{
    const struct work *work = &evidence->work;
    const struct graph_track *track = work_track(work, culprit->track);
    const char *name = catalog_text(track->part->catalog, track->item->name);
    bool has_other_commands = false;
    VEC_EACH (other, work->graph->tracks)
        has_other_commands |=
            other->id && track_is_main_thread(other) &&
            !text_equal(catalog_text(other->part->catalog, other->item->name), name);
    if (!has_other_commands || !evidence_team(evidence, culprit->track)->is_commands ||
        work->workers[culprit->track].rank_process)
        return text_copy("");
    SCOPED_MEMORY char *command = track_text(work, culprit->track);
    return text_format(" It is part of `%s`, which has %s of that path.", command,
                       format_ns(work->workers[culprit->track].path_ns).text);
}

static bool report_hottest(struct evidence *evidence)
{
    const struct work *work = &evidence->work;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if ((row->class == CLASS_COMPUTE || row->class == CLASS_DEVICE) &&
            !is_diagnosed(evidence, row->place.function))
            weights[row - work->rows.items] = row->open_ns;
    struct culprit culprit = culprit_find(work, weights);
    if (!is_worth_telling(evidence, culprit.ns))
        return false;
    VEC_EACH (row, work->rows)
        if (row->place.function != culprit.place.function)
            weights[row - work->rows.items] = 0;
    uint32_t loop = loop_of(evidence, &culprit);
    const struct known_function *function = evidence_function(evidence, culprit.place.function);
    SCOPED_MEMORY char *place = culprit_text(work, &culprit);
    SCOPED_MEMORY char *command = command_sentence(evidence, &culprit);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = loop ? FINDING_HOT_LOOP : FINDING_HOT_FUNCTION,
            .subject = text_copy(loop ? evidence_name(evidence, loop) : function->name),
            .message = text_format(
                "%s takes %s of the critical path, the work that the run waits for%s%s.%s", place,
                format_ns(culprit.ns).text, loop ? "; most of that in " : "",
                loop ? evidence_name(evidence, loop) : "", command),
            .advice = advice_for(function, &culprit),
            .cost_ns = whole_ns(culprit.ns)},
        &culprit, weights);
    return true;
}

void rule_hot_code(struct evidence *evidence)
{
    for (int i = 0; i < MOST_HOT_FINDINGS && report_hottest(evidence); i++)
        ;
}

void rule_sleeping(struct evidence *evidence)
{
    // After a crash, the others wait for the dead until the launcher ends them.
    VEC_EACH (finding, evidence->findings)
        if (finding_kind_group(finding->kind) == GROUP_FAILURE)
            return;
    const struct work *work = &evidence->work;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if ((row->class == CLASS_SLEEP || row->class == CLASS_IDLE) &&
            !is_diagnosed(evidence, row->place.function))
            weights[row - work->rows.items] = row->open_ns;
    struct culprit culprit = culprit_find(work, weights);
    if (!culprit.place.function || !is_worth_telling(evidence, culprit.all_ns))
        return;
    SCOPED_MEMORY char *place = culprit_text(work, &culprit);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_SLEEPING,
            .subject = text_copy(evidence_name(evidence, culprit.place.function)),
            .message =
                text_format("For %s the run slept, or waited for something outside it; %s of "
                            "that in %s.",
                            format_ns(culprit.all_ns).text, format_ns(culprit.ns).text, place),
            .advice = "If it polls, wait for the event instead; if it waits for a service, make "
                      "several requests at once. --view waits has every wait.",
            .cost_ns = whole_ns(culprit.all_ns)},
        &culprit, weights);
}
