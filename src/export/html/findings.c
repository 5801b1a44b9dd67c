#include "export/html/findings.h"

#include "analysis/findings/lead.h"
#include "analysis/steps/steps.h"
#include "analysis/views/caveats.h"
#include "export/html/groups.h"
#include "export/html/page.h"
#include "export/html/run_facts.h"

#define FINDING_FLAME_NODES 300
#define PATH_FLAME_NODES 2000
// No screen is wide enough for more bars. Of neighbours that share one, it shows the slowest.
#define MOST_STEP_BARS 600

static bool has_stack(const struct work_row *row)
{
    return row->stack || row->function || row->place.function;
}

// A thread is preempted somewhere in the same code, so time without a stack goes to the others.
static void add_charges(struct flame *flame, const struct work *work, const struct finding *finding)
{
    double known_ns = 0;
    VEC_EACH (charge, finding->charges)
        known_ns += has_stack(&work->rows.items[charge->row]) ? charge->ns : 0;
    VEC_EACH (charge, finding->charges) {
        if (known_ns <= 0)
            lead_add_stack(flame, work, charge->row, charge->ns);
        else if (has_stack(&work->rows.items[charge->row]))
            lead_add_stack(flame, work, charge->row,
                           charge->ns * (double)finding->cost_ns / known_ns);
    }
}

static void write_lead_track(struct json_writer *json, const struct evidence *evidence,
                             const struct lead *lead)
{
    const struct graph_track *track = lead->track;
    const struct track_item *process = work_track(&evidence->work, track->process)->item;
    json_begin_array(json, "lane");
    json_put_number(json, NULL, (uint64_t)(track->part - evidence->profile->parts.items));
    json_put_number(json, NULL, track->id);
    if (process->ranks)
        json_put_number(json, NULL, process->rank);
    json_end_array(json);
    if (lead->is_alone && process->ranks > 1)
        json_put_number(json, "rank", process->rank);
    else if (lead->is_alone && track->item->kind == TRACK_THREAD)
        json_put_number(json, "tid", track->item->tid);
}

static void write_lead(struct json_writer *json, const struct evidence *evidence,
                       const struct finding *finding)
{
    struct lead lead = lead_find(evidence, finding);
    uint64_t origin_ns = run_origin_ns(&evidence->profile->run);
    json_begin_object(json, NULL);
    if (lead.to_ns > MAX(lead.from_ns, origin_ns)) {
        json_put_number(json, "from", excess(lead.from_ns, origin_ns));
        json_put_number(json, "to", lead.to_ns - origin_ns);
    }
    if (lead.track)
        write_lead_track(json, evidence, &lead);
    SCOPED(flame_free) struct flame flame = {0};
    // A failure costs the whole run, and no stack is to blame for that.
    if (finding_kind_group(finding->kind) != GROUP_FAILURE)
        add_charges(&flame, &evidence->work, finding);
    page_fit_flame(&flame, FINDING_FLAME_NODES);
    page_write_flame(json, "flame", &flame);
    json_end_object(json);
}

static void write_path_flame(struct json_writer *json, const struct work *work)
{
    SCOPED(flame_free) struct flame flame = {0};
    for (uint32_t row = 0; row < work->rows.count; row++)
        if (work->rows.items[row].path_ns > 0)
            lead_add_stack(&flame, work, row, work->rows.items[row].path_ns);
    page_fit_flame(&flame, PATH_FLAME_NODES);
    page_write_flame(json, "pathFlame", &flame);
}

void page_write_findings(struct json_writer *json, const struct profile *profile,
                         struct sources *sources)
{
    const struct view *view = views;
    while (view->make != view_findings)
        view++;
    SCOPED(evidence_free) struct evidence evidence;
    SCOPED(table_free) struct table table = {0};
    evidence_judge(&evidence, profile, &table);
    caveats_apply(view, profile, &table);
    table_sort_by_rank(&table);
    page_write_table(json, view->name, view->description, &table, FILE_TABLE_BYTES);
    json_begin_array(json, "leads");
    VEC_EACH (row, table.rows) {
        write_lead(json, &evidence,
                   &evidence.findings.items[row->first_cell / table.columns.count]);
        const struct cell *file = cell_named(&table, row, "file");
        if (file->type == VALUE_TEXT && *file->text)
            sources_add(sources, file->text, number_named(&table, row, "line"));
    }
    json_end_array(json);
    bool has_hung = false;
    VEC_EACH (finding, evidence.findings)
        has_hung |= finding->kind == FINDING_HANG || finding->kind == FINDING_DEADLOCK;
    page_write_groups(json, profile, has_hung, sources);
    if (evidence.work.path && evidence.work.graph->has_order)
        write_path_flame(json, &evidence.work);
}

static void write_step(struct json_writer *json, const struct profile *profile, size_t index,
                       uint64_t origin_ns)
{
    const struct steps *steps = profile_steps(profile);
    const struct step_times *step = &steps->series.items.items[index];
    const struct step_verdict *verdict = &steps->verdicts[index];
    json_begin_array(json, NULL);
    json_put_number(json, NULL, step->number);
    json_put_number(json, NULL, excess(step->start_ns, origin_ns));
    json_put_number(json, NULL, step_ns(step));
    json_put_number(json, NULL, step_is_slow(&steps->series, step));
    if (verdict->has_late_rank)
        json_put_number(json, NULL, verdict->late_rank);
    else
        json_put_null(json, NULL);
    page_write_text(json, NULL, profile->functions.items[verdict->cause.function].name);
    json_end_array(json);
}

static uint64_t distance_from_median_ns(const struct step_series *series, size_t index)
{
    uint64_t ns = step_ns(&series->items.items[index]);
    return MAX(ns, series->median_ns) - MIN(ns, series->median_ns);
}

void page_write_steps(struct json_writer *json, const struct profile *profile)
{
    const struct step_series *series = &profile_steps(profile)->series;
    if (!series->items.count)
        return;
    uint64_t origin_ns = run_origin_ns(&profile->run);
    size_t count = series->items.count, per_bar = (count - 1) / MOST_STEP_BARS + 1, usual = 0;
    json_break_line(json);
    json_begin_object(json, "steps");
    page_write_text(json, "marker", profile->functions.items[series->function].name);
    json_put_number(json, "perItem", series->per_item);
    json_put_number(json, "perBar", per_bar);
    json_begin_array(json, "bars");
    for (size_t i = 0, slowest = 0; i < count; i++) {
        if (i % per_bar == 0 ||
            step_ns(&series->items.items[i]) > step_ns(&series->items.items[slowest]))
            slowest = i;
        if ((i + 1) % per_bar == 0 || i + 1 == count)
            write_step(json, profile, slowest, origin_ns);
        // Of equals a later one, since the first may have warmed something up.
        if (distance_from_median_ns(series, i) <= distance_from_median_ns(series, usual))
            usual = i;
    }
    json_end_array(json);
    json_begin_array(json, "usual");
    write_step(json, profile, usual, origin_ns);
    json_end_array(json);
    json_end_object(json);
}
