// A job that was stuck when it ended, and the stalls that it got over.
#include "analysis/findings/rules.h"
#include "analysis/hangs/judge.h"
#include "bare/text.h"
#include "base/units.h"
#include "capture/facts.h"
#include "capture/snapshot/status_file.h"

// A job that fails so soon after a stall has not got over it: a timeout has ended the wait.
#define MOST_FAILING_NS (60 * NS_PER_S)

static uint32_t function_named(const struct profile *profile, const char *name)
{
    for (uint32_t id = 1; *name && id < profile->functions.count; id++) {
        const struct known_function *function = &profile->functions.items[id];
        if (text_equal(function->name, name) ||
            (function->bare_name && text_equal(function->bare_name, name)))
            return id;
    }
    return 0;
}

static enum finding_kind finding_kind_of(uint64_t kind)
{
    return kind == VERDICT_DEADLOCK ? FINDING_DEADLOCK : FINDING_HANG;
}

static const char *kept(struct evidence *evidence, const char *text)
{
    return *text ? strings_text(&evidence->texts, strings_add(&evidence->texts, text)) : NULL;
}

static bool has_crash(const struct evidence *evidence)
{
    VEC_EACH (finding, evidence->findings)
        if (finding->kind == FINDING_CRASH)
            return true;
    return false;
}

// Gives when the hang began, on the run's clock, or 0 if the job was not stuck.
static uint64_t report_last_state(struct evidence *evidence)
{
    const struct profile *profile = evidence->profile;
    SCOPED(snapshots_free) snapshot_vec nodes = {0};
    snapshots_of_run(&nodes, &profile->run);
    const struct profile_part *last = NULL;
    uint64_t last_ns = 0;
    VEC_EACH (part, profile->parts) {
        const struct snapshot *node = &nodes.items[part->capture - profile->run.items];
        // A recorder that was killed has left its last snapshot as it was.
        bool was_ended = node->kind == SNAPSHOT_CANCELLED ||
                         (node->kind != SNAPSHOT_NONE && !part->capture->complete &&
                          !part->capture->being_recorded);
        uint64_t ns = capture_run_ns(part->capture, node->ns);
        if (was_ended && ns > last_ns &&
            (node->ns <= part->filter->to_ns || part->filter->to_ns >= part->capture->end_ns)) {
            last = part;
            last_ns = ns;
        }
    }
    VEC_EACH (node, nodes)
        if (last && (node->kind == SNAPSHOT_LIVE || node->kind == SNAPSHOT_STALE))
            node->kind = SNAPSHOT_CANCELLED;
    struct verdict verdict = {.kind = VERDICT_NONE};
    if (last)
        hang_judge(&verdict, &nodes, hang_least_notable_ns(&nodes), NULL);
    // While a launcher ends the ranks of one that has crashed, they wait for it.
    if (verdict.kind == VERDICT_NONE || (has_crash(evidence) && verdict.stuck_ns < MOST_FAILING_NS))
        return 0;
    uint64_t from_ns = excess(last_ns, verdict.stuck_ns);
    evidence_report(
        evidence,
        (struct finding){.kind = finding_kind_of(verdict.kind),
                         .subject = text_copy(verdict.subject),
                         .message = text_copy(verdict.message),
                         .advice = kept(evidence, verdict.advice),
                         .cost_ns = verdict.stuck_ns +
                                    excess(last->capture->end_ns,
                                           nodes.items[last->capture - profile->run.items].ns),
                         .function = function_named(profile, verdict.function),
                         .file = kept(evidence, verdict.file),
                         .line = verdict.line,
                         .from_ns = from_ns,
                         .to_ns = last_ns});
    return MAX(from_ns, 1);
}

static bool has_failed_process(const struct catalog *catalog, uint64_t from_ns)
{
    for (uint32_t id = 1; id < track_count(catalog); id++)
        if (track_at(catalog, id)->status && track_at(catalog, id)->end_ns >= from_ns)
            return true;
    return false;
}

static bool has_detached(const struct catalog *catalog)
{
    for (uint32_t id = 1; id < track_count(catalog); id++)
        if (track_at(catalog, id)->ending == ENDING_LEFT_RUNNING)
            return fact_value(catalog, FACT_ATTACHED);
    return false;
}

static void report_stall(struct evidence *evidence, const struct profile_part *part,
                         const struct stall_item *stall, uint64_t hang_ns)
{
    const struct catalog *catalog = part->catalog;
    const struct capture *capture = part->capture;
    uint64_t end_ns = stall->end_ns ? stall->end_ns : capture->end_ns,
             shown_ns = excess(MIN(end_ns, part->filter->to_ns),
                               MAX(stall->start_ns, part->filter->from_ns));
    bool is_last_hang = hang_ns && capture_run_ns(capture, end_ns) > hang_ns + NS_PER_S,
         never_ended = capture->complete && !has_detached(catalog)
                           ? end_ns + MOST_FAILING_NS > capture->end_ns && !hang_ns &&
                                 has_failed_process(catalog, end_ns - MIN(end_ns, 10 * NS_PER_S))
                           : !stall->end_ns;
    if (is_last_hang || !shown_ns)
        return;
    const char *message = catalog_text(catalog, stall->message);
    evidence_report(
        evidence,
        (struct finding){
            .kind = never_ended ? finding_kind_of(stall->kind) : FINDING_STALL,
            .subject = text_copy(catalog_text(catalog, stall->subject)),
            .message = never_ended
                           ? text_copy(message)
                           : text_format(
                                 "The job stalled for %s, %s into the run, and then went on. At "
                                 "the time: %s",
                                 format_ns((double)excess(end_ns, stall->start_ns)).text,
                                 format_ns((double)excess(stall->start_ns, capture->start_ns)).text,
                                 message),
            .advice = never_ended
                          ? catalog_text(catalog, stall->advice)
                          : "Shorten that step, or let the others work meanwhile. If it is as it "
                            "should be, raise --hang-after.",
            .cost_ns = shown_ns,
            .function = function_named(evidence->profile, catalog_text(catalog, stall->function)),
            .file = stall->file ? catalog_text(catalog, stall->file) : NULL,
            .line = stall->line,
            .from_ns = capture_run_ns(capture, stall->start_ns),
            .to_ns = capture_run_ns(capture, end_ns)});
}

void rule_hang(struct evidence *evidence)
{
    uint64_t hang_ns = report_last_state(evidence);
    VEC_EACH (part, evidence->profile->parts)
        for (uint32_t id = 1; id < stall_count(part->catalog); id++)
            report_stall(evidence, part, stall_at(part->catalog, id), hang_ns);
}
