// Shapes one component's rows, and prints them as timemory's table.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "omnitrace/analysis/profile.h"
#include "omnitrace/export/grid.h"

// Decimals, unless a setting gives them.
#define USUAL_PRECISION 3

static bool is_share_of_samples(const struct component *component)
{
    return component->source == FROM_SAMPLES && component->method == BY_TRIPS;
}

static void merge(struct omni_stats *into, bool is_first, struct omni_stats from, double scale)
{
    *into =
        (struct omni_stats){.sum = into->sum + from.sum * scale,
                            .min = is_first ? from.min * scale : fmin(into->min, from.min * scale),
                            .max = is_first ? from.max * scale : fmax(into->max, from.max * scale),
                            .squares = into->squares + from.squares * scale * scale,
                            .self = into->self + from.self * scale};
}

// Whether the row is a recursive call, whose samples a flat profile must not count again.
static bool has_same_above(const struct omni_tree *tree, uint32_t row)
{
    for (uint32_t above = omni_node(tree, row)->parent; above;
         above = omni_node(tree, above)->parent)
        if (tree->rows.items[above].label == tree->rows.items[row].label)
            return true;
    return false;
}

static void add_rows(const struct omni_report *report, struct omni_tree *shaped,
                     const struct omni_tree *raw, size_t first_series)
{
    const struct omni_settings *settings = report->profile->run->settings;
    bool is_share = is_share_of_samples(report->component),
         is_flat = is_share || omni_on(settings, OMNI_FLAT_PROFILE),
         has_threads = !omni_on(settings, OMNI_COLLAPSE_THREADS),
         is_timeline = !is_share && omni_on(settings, OMNI_TIMELINE_PROFILE);
    double deepest = omni_number(settings, OMNI_MAX_DEPTH),
           scale = is_share && raw->rows.count
                       ? 100 / fmax(-omni_stats_of(raw, 0)[first_series].self, 1)
                       : 1 / report->unit.size;
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, raw->rows.count);
    for (uint32_t id = 1; id < raw->rows.count; id++) {
        const struct omni_row *row = &raw->rows.items[id];
        const struct call_node *node = omni_node(raw, id);
        uint32_t parent = is_flat ? 0 : places[node->parent];
        bool is_too_deep =
            !is_flat && node->parent && (!parent || shaped->rows.items[parent].depth >= deepest);
        for (size_t i = 0; is_too_deep && parent &&
                           row->thread == raw->rows.items[node->parent].thread && i < shaped->width;
             i++)
            omni_stats_of(shaped, parent)[i].self +=
                omni_stats_of(raw, id)[first_series + i].sum * scale;
        if (is_too_deep || (is_share && has_same_above(raw, id)))
            continue;
        uint32_t place = places[id] = omni_tree_child(
            shaped, parent,
            (struct omni_row){.label = row->label, .thread = has_threads ? row->thread : 0},
            is_timeline);
        for (size_t i = 0; i < shaped->width; i++)
            merge(&omni_stats_of(shaped, place)[i], !omni_node(shaped, place)->figures.calls,
                  omni_stats_of(raw, id)[first_series + i], scale);
        omni_node(shaped, place)->figures.calls += node->figures.calls;
    }
}

bool omni_report_make(struct omni_report *report, const struct omni_profile *profile,
                      const struct component *component, uint32_t group)
{
    const struct omni_run *run = profile->run;
    const series_vec *all = &profile->series[component->source];
    *report = (struct omni_report){.profile = profile,
                                   .component = component,
                                   .unit = unit_of(run->settings, component->unit)};
    VEC_EACH (series, *all)
        if (series->component == component && !report->series_count++)
            report->series = series;
    size_t groups = run->groups.count,
           trees = omni_on(run->settings, OMNI_COLLAPSE_PROCESSES)
                       ? MAX((size_t)fmax(omni_number(run->settings, OMNI_NODE_COUNT), 0), 1)
                       : groups,
           rows = 0;
    for (size_t i = 0; report->series && i < groups; i++) {
        if (group != ALL_GROUPS && group != i)
            continue;
        struct omni_tree *tree =
            VEC_REACH(report->trees, group == ALL_GROUPS ? i * MIN(trees, groups) / groups : 0);
        tree->width = report->series_count;
        tree->group = tree->group ? tree->group : &run->groups.items[i];
        add_rows(report, tree, &profile->trees[component->source][i],
                 (size_t)(report->series - all->items));
        rows += tree->rows.count;
    }
    return rows;
}

void omni_report_free(struct omni_report *report)
{
    VEC_EACH (tree, report->trees)
        omni_tree_free(tree);
    VEC_FREE(report->trees);
}

static int digits_below(uint64_t count)
{
    return snprintf(NULL, 0, "%" PRIu64, count);
}

char *omni_report_label(const struct omni_report *report, const struct omni_tree *tree,
                        uint32_t row)
{
    const struct omni_settings *settings = report->profile->run->settings;
    const struct omni_row *item = &tree->rows.items[row];
    SCOPED_BUFFER(label);
    if (tree->group->ranks && !omni_on(settings, OMNI_COLLAPSE_PROCESSES))
        buffer_print(&label, "|%0*" PRIu64, digits_below(tree->group->ranks), tree->group->rank);
    if (!omni_on(settings, OMNI_COLLAPSE_THREADS))
        buffer_print(&label, "|%0*u", digits_below(tree->group->threads), item->thread);
    return text_format("%s>>> %*s%s%s", buffer_text(&label),
                       item->depth ? 2 * ((int)item->depth - 1) : 0, "", item->depth ? "|_" : "",
                       strings_text(&report->profile->labels, item->label));
}

struct style {
    int width, precision;
    bool is_scientific;
};

static struct style style_of(const struct omni_report *report)
{
    static const enum omni_key keys[][3] = {
        [UNIT_TIME] = {OMNI_TIMING_WIDTH, OMNI_TIMING_PRECISION, OMNI_TIMING_SCIENTIFIC},
        [UNIT_MEMORY] = {OMNI_MEMORY_WIDTH, OMNI_MEMORY_PRECISION, OMNI_MEMORY_SCIENTIFIC},
        [UNIT_PERCENT] = {OMNI_WIDTH, OMNI_PRECISION, OMNI_SCIENTIFIC}};
    const struct omni_settings *settings = report->profile->run->settings;
    const enum omni_key *own = keys[MIN(report->component->unit, UNIT_PERCENT)],
                        *general = keys[UNIT_PERCENT];
    double width = omni_number(settings, omni_number(settings, own[0]) >= 0 ? own[0] : general[0]);
    bool has_general = omni_number(settings, general[1]) >= 0 &&
                       (text_equal(omni_text(settings, own[1]), omni_table[own[1]].default_value) ||
                        omni_number(settings, own[1]) < 0);
    double precision = omni_number(settings, has_general ? general[1] : own[1]);
    return (struct style){.width = (int)fmin(fmax(width, 0), 100),
                          .precision = precision >= 0 ? (int)fmin(precision, 50)
                                       : report->component->unit == UNIT_COUNT ? 0
                                                                               : USUAL_PRECISION,
                          .is_scientific =
                              omni_on(settings, own[2]) || omni_on(settings, general[2])};
}

static void put_row(struct grid *grid, const struct omni_report *report,
                    const struct omni_tree *tree, uint32_t row, size_t series, struct style style)
{
    const struct omni_stats *stats = &omni_stats_of(tree, row)[series];
    uint64_t laps = omni_node(tree, row)->figures.calls;
    SCOPED_MEMORY char *label = omni_report_label(report, tree, row);
    double variance = omni_stats_variance(stats, laps),
           figures[] = {omni_stats_shown(report, stats->sum, laps),
                        stats->sum / (double)MAX(laps, 1),
                        stats->min,
                        stats->max,
                        variance,
                        sqrt(variance)};
    bool is_brief = report->component->method == BY_TRIPS;
    grid_put(grid, "%s", series ? "" : label);
    grid_put(grid, GRID_RIGHT "%" PRIu64, laps);
    grid_put(grid, GRID_RIGHT "%u", tree->rows.items[row].depth);
    grid_put(grid, "%s", report->series[series].label);
    if (!is_brief)
        grid_put(grid, "%s", report->unit.name);
    for (size_t i = 0; i < (is_brief ? 1 : COUNT_OF(figures)); i++)
        grid_put(grid, style.is_scientific ? GRID_RIGHT "%*.*e" : GRID_RIGHT "%*.*f", style.width,
                 style.precision, figures[i]);
    if (!is_brief)
        grid_put(grid, GRID_RIGHT "%.1f",
                 stats->sum != 0 ? fmax(100 * stats->self / stats->sum, 0) : 0);
}

void omni_report_print(FILE *out, const struct omni_report *report)
{
    SCOPED(grid_free)
    struct grid grid = {
        .cells =
            omni_split(report->component->method == BY_TRIPS
                           ? "LABEL,COUNT,DEPTH,METRIC,SUM"
                           : "LABEL,COUNT,DEPTH,METRIC,UNITS,SUM,MEAN,MIN,MAX,VAR,STDDEV,% SELF",
                       ",")};
    grid_end_heading(&grid);
    struct style style = style_of(report);
    VEC_EACH (tree, report->trees) {
        id_vec rows = omni_tree_list(tree);
        VEC_EACH (row, rows)
            for (size_t series = 0; series < report->series_count; series++)
                put_row(&grid, report, tree, *row, series, style);
        VEC_FREE(rows);
    }
    SCOPED_MEMORY char *title = text_copy(report->component->description);
    for (char *at = title; *at; at++)
        *at = (char)toupper(*at);
    grid_print(out, &grid, title,
               (size_t)fmax(omni_number(report->profile->run->settings, OMNI_MAX_WIDTH), 0));
}
