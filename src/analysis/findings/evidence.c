#include "analysis/findings/evidence.h"

#include "analysis/summaries/window.h"
#include "bare/text.h"

// Of the wall time. Less is seldom worth a change to the program.
#define NOTABLE_PERCENT 10
// Five samples at the default rate; less can be chance.
#define LEAST_NOTABLE_NS (20 * NS_PER_MS)

uint64_t notable_part_of(uint64_t wall_ns)
{
    return MAX(wall_ns * NOTABLE_PERCENT / 100, LEAST_NOTABLE_NS);
}

void evidence_gather(struct evidence *evidence, const struct profile *profile)
{
    *evidence = (struct evidence){.profile = profile, .wall_ns = profile_wall_ns(profile)};
    evidence->notable_ns = notable_part_of(evidence->wall_ns);
    work_gather(&evidence->work, profile);
    evidence->teams = teams_form(&evidence->work);
}

void evidence_free(struct evidence *evidence)
{
    VEC_EACH (finding, evidence->findings) {
        free(finding->subject);
        free(finding->message);
        VEC_FREE(finding->charges);
    }
    VEC_FREE(evidence->findings);
    strings_free(&evidence->texts);
    teams_free(&evidence->teams);
    work_free(&evidence->work);
}

// A function whose weights cancel out has no part in it.
static void explain(struct work *work, const double *weights, struct finding *finding)
{
    struct sum {
        double net, positive;
    };
    SCOPED_MEMORY struct sum *sums = NEW_ARRAY(struct sum, work->profile->functions.count);
    VEC_EACH (row, work->rows) {
        double weight = weights[row - work->rows.items];
        sums[row->place.function].net += weight;
        sums[row->place.function].positive += MAX(weight, 0);
    }
    double all = 0;
    for (size_t i = 0; i < work->profile->functions.count; i++)
        all += MAX(sums[i].net, 0);
    VEC_EACH (row, work->rows) {
        struct sum sum = sums[row->place.function];
        double weight = weights[row - work->rows.items];
        if (!(sum.net > 0 && weight > 0))
            continue;
        double ns = (double)finding->cost_ns * sum.net / all * weight / sum.positive;
        row->open_ns -= MIN(row->open_ns, ns);
        VEC_PUSH(finding->charges, {.row = (uint32_t)(row - work->rows.items), .ns = ns});
    }
}

static void add_finding(struct evidence *evidence, struct finding finding, const double *weights)
{
    VEC_EACH (known, evidence->findings) {
        if (known->kind == finding.kind && text_equal(known->subject, finding.subject) &&
            known->function == finding.function) {
            free(finding.subject);
            free(finding.message);
            return;
        }
    }
    finding.cost_ns = MIN(finding.cost_ns, evidence->wall_ns);
    explain(&evidence->work, weights, &finding);
    VEC_PUSH(evidence->findings, finding);
}

static bool is_inside(const struct work *work, const struct work_row *row, uint32_t function)
{
    for (uint32_t i = 0; i < row->caller_count; i++)
        if (work->callers.items[row->first_caller + i] == function)
            return true;
    return false;
}

static bool is_about(const struct work *work, const struct finding *finding,
                     const struct work_row *row)
{
    bool is_of_io = finding->kind >= FINDING_FILE_REREAD && finding->kind <= FINDING_SLOW_IO;
    if (finding->kind == FINDING_STARTUP)
        return row->class == CLASS_STARTUP;
    return finding->function && (!is_of_io || row->class == CLASS_IO) &&
           (row->call == finding->function || is_inside(work, row, finding->function));
}

// Such a rule has measured its cost elsewhere, and with the function's callees. So it is divided
// among all work that the finding is about.
static void charge_with_callees(const struct work *work, struct finding *finding)
{
    double all_ns = 0;
    VEC_EACH (row, work->rows)
        all_ns += is_about(work, finding, row) ? row->all_ns : 0;
    if (all_ns <= 0)
        return;
    finding->charges.count = 0;
    VEC_EACH (row, work->rows)
        if (row->all_ns > 0 && is_about(work, finding, row))
            VEC_PUSH(finding->charges, {.row = (uint32_t)(row - work->rows.items),
                                        .ns = (double)finding->cost_ns * row->all_ns / all_ns});
}

void evidence_report(struct evidence *evidence, struct finding finding)
{
    const struct work *work = &evidence->work;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if (finding.function && row->place.function == finding.function &&
            (finding.kind == FINDING_STARTUP) == (row->class == CLASS_STARTUP))
            weights[row - work->rows.items] = row->open_ns;
    size_t index = evidence->findings.count;
    add_finding(evidence, finding, weights);
    if (index < evidence->findings.count)
        charge_with_callees(work, &evidence->findings.items[index]);
}

void evidence_report_at(struct evidence *evidence, struct finding finding,
                        const struct culprit *culprit, const double *weights)
{
    finding.function = culprit->place.function;
    finding.file = culprit->place.file;
    finding.line = culprit->place.line;
    add_finding(evidence, finding, weights);
}

double *evidence_open_time(const struct evidence *evidence, enum work_class class)
{
    const struct work *work = &evidence->work;
    double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        weights[row - work->rows.items] = row->class == class ? row->open_ns : 0;
    return weights;
}

double evidence_path_ns_inside(const struct evidence *evidence, uint32_t function)
{
    const struct work *work = &evidence->work;
    double ns = 0;
    VEC_EACH (row, work->rows)
        ns += is_inside(work, row, function) ? row->path_ns : 0;
    return ns;
}

uint64_t evidence_wall_share(const struct evidence *evidence, struct spent spent)
{
    uint64_t busy_ns = MAX(profile_tallied_cpu_ns(evidence->profile), evidence->wall_ns),
             spread_ns =
                 (uint64_t)((__uint128_t)spent.total_ns * evidence->wall_ns / MAX(busy_ns, 1));
    return MIN(MAX(spent.most_ns, spread_ns), evidence->wall_ns);
}

double evidence_spare_ns(const struct evidence *evidence)
{
    uint64_t cores = profile_fact(evidence->profile, FACT_CORES);
    double cpu_ns = 0;
    VEC_EACH (row, evidence->work.rows)
        cpu_ns += row->uses_core && work_is_useful(row) ? row->all_ns : 0;
    return (double)evidence->wall_ns - (cores ? cpu_ns / (double)cores : 0);
}
