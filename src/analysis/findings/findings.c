// The findings view: applies the rules, and puts what they say in order.
#include "analysis/findings/rules.h"
#include "analysis/summaries/window.h"
#include "analysis/views/views.h"

// Those of the window come before those of the whole run; then it goes by group, and by cost.
static double rank_of(const struct finding *finding, uint64_t wall_ns)
{
    double band = FINDING_GROUPS * finding->is_of_whole_run + finding_kind_group(finding->kind);
    return (double)finding->cost_ns / ((double)wall_ns + 1) - band;
}

static void put_finding(const struct evidence *evidence, struct table *table,
                        const struct finding *finding)
{
    const struct known_function *function = evidence_function(evidence, finding->function);
    const char *file = finding->file ? finding->file : function->file;
    uint64_t wall_ns =
        finding->is_of_whole_run ? profile_tallied_wall_ns(evidence->profile) : evidence->wall_ns;
    table_add_row(table, rank_of(finding, wall_ns))->is_of_whole_run = finding->is_of_whole_run;
    table_put_text(table, finding_kind_name(finding->kind));
    table_put_text(table, finding->subject);
    table_put_text(table, finding->message);
    table_put_number(table, finding->cost_ns);
    table_put_real(table, 100 * (double)finding->cost_ns / (double)MAX(wall_ns, 1), VALUE_NONE);
    table_put_text(table, finding->function ? function->name : NULL);
    table_put_text(table, file);
    table_put_number_if(table, file, finding->file ? finding->line : function->line);
    table_put_text(table, finding->advice);
}

// In a filtered report, the rule gets the whole run's times to compare with.
static void apply_to_tallies(struct evidence *evidence, void (*rule)(struct evidence *))
{
    if (!profile_cuts_tallies(evidence->profile)) {
        rule(evidence);
        return;
    }
    struct evidence whole = *evidence;
    whole.wall_ns = profile_tallied_wall_ns(evidence->profile);
    whole.notable_ns = notable_part_of(whole.wall_ns);
    rule(&whole);
    for (size_t i = evidence->findings.count; i < whole.findings.count; i++)
        whole.findings.items[i].is_of_whole_run = true;
    evidence->findings = whole.findings;
}

void evidence_judge(struct evidence *evidence, const struct profile *profile, struct table *table)
{
    *evidence = (struct evidence){.profile = profile};
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT}, {"subject", VALUE_TEXT, COLUMN_LABEL},
                  {"message", VALUE_TEXT}, {"cost_ns", VALUE_NS}, {"wall_pct", VALUE_PERCENT},
                  {"function", VALUE_TEXT}, {"file", VALUE_TEXT}, {"line", VALUE_ID},
                  {"advice", VALUE_TEXT});
    // Experiments distort a run.
    if (*fact_text(profile->parts.items->catalog, FACT_CAUSAL))
        return;
    evidence_gather(evidence, profile);
#define APPLY(name) rule_##name(evidence);
#define APPLY_TO_TALLIES(name) apply_to_tallies(evidence, rule_##name);
    RULES(APPLY, APPLY_TO_TALLIES)
    VEC_EACH (finding, evidence->findings)
        put_finding(evidence, table, finding);
}

void view_findings(const struct profile *profile, struct table *table)
{
    SCOPED(evidence_free) struct evidence evidence;
    evidence_judge(&evidence, profile, table);
    table_sort_by_rank(table);
}
