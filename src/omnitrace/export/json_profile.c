// Profiles as timemory's JSON: a list of rows, and a tree in the form that hatchet reads.
#include <math.h>

#include "omnitrace/export/documents.h"

// So that the sum of the labels' hashes along a path still fits a signed number.
#define HASH_BITS 46
// Readers of JSON recurse twice for each level, and Python stops at 1000.
#define DEEPEST_TREE 400

enum figure { SUM, LEAST, MOST, SQUARES, MEAN, DEVIATION, RAW_SUM };

// A row, with either its inclusive or its exclusive figures.
struct row_view {
    const struct omni_report *report;
    const struct omni_tree *tree;
    uint32_t row;
    bool is_exclusive;
};

static json_int_t hash_of(const char *label)
{
    return (json_int_t)(hash_bytes(label, strlen(label)) >> (64 - HASH_BITS) | 1);
}

static const char *label_at(const struct row_view *view)
{
    return strings_text(&view->report->profile->labels, view->tree->rows.items[view->row].label);
}

// Of the exclusive figures, only the sum is kept; the others are those of equal calls.
static json_t *figure_of(const struct row_view *view, enum figure figure)
{
    json_t *all = json_array();
    uint64_t laps = MAX(omni_node(view->tree, view->row)->figures.calls, 1);
    for (size_t i = 0; i < view->tree->width; i++) {
        struct omni_stats stats = omni_stats_of(view->tree, view->row)[i];
        double mean = (view->is_exclusive ? stats.self : stats.sum) / (double)laps;
        stats = view->is_exclusive ? (struct omni_stats){.sum = stats.self,
                                                         .min = mean,
                                                         .max = mean,
                                                         .squares = stats.self * mean}
                                   : stats;
        const double figures[] = {omni_stats_shown(view->report, stats.sum, laps),
                                  stats.min,
                                  stats.max,
                                  stats.squares,
                                  mean,
                                  sqrt(omni_stats_variance(&stats, laps)),
                                  stats.sum * view->report->unit.size};
        double value = isfinite(figures[figure]) ? figures[figure] : 0;
        json_array_append_new(all,
                              figure == RAW_SUM && view->report->component->unit != UNIT_PERCENT
                                  ? json_integer(llround(value))
                                  : json_real(value));
    }
    if (view->tree->width > 1)
        return all;
    json_t *one = json_incref(json_array_get(all, 0));
    json_decref(all);
    return one;
}

static json_t *measurement_of(const struct row_view *view)
{
    json_int_t laps = (json_int_t)omni_node(view->tree, view->row)->figures.calls;
    return json_pack("{s{sIsosososo}s{sosIsososososo}}", "entry", "laps", laps, "value",
                     figure_of(view, RAW_SUM), "accum", figure_of(view, RAW_SUM), "repr_data",
                     figure_of(view, SUM), "repr_display", figure_of(view, SUM), "stats", "sum",
                     figure_of(view, SUM), "count", laps, "min", figure_of(view, LEAST), "max",
                     figure_of(view, MOST), "sqr", figure_of(view, SQUARES), "mean",
                     figure_of(view, MEAN), "stddev", figure_of(view, DEVIATION));
}

static json_int_t *rolling_hashes(const struct omni_report *report, const struct omni_tree *tree)
{
    json_int_t *hashes = NEW_ARRAY(json_int_t, tree->rows.count);
    for (uint32_t row = 1; row < tree->rows.count; row++)
        hashes[row] = (json_int_t)(((uint64_t)hashes[omni_node(tree, row)->parent] +
                                    (uint64_t)hash_of(label_at(&(struct row_view){
                                        .report = report, .tree = tree, .row = row}))) &
                                   INT64_MAX);
    return hashes;
}

static json_t *list_of(const struct omni_report *report, const struct omni_tree *tree)
{
    json_t *graph = json_array();
    SCOPED_MEMORY json_int_t *hashes = rolling_hashes(report, tree);
    id_vec rows = omni_tree_list(tree);
    VEC_EACH (id, rows) {
        struct row_view view = {.report = report, .tree = tree, .row = *id};
        SCOPED_MEMORY char *label = omni_report_label(report, tree, view.row);
        json_t *row = json_pack("{sIsosisI}", "hash", hash_of(label_at(&view)), "prefix",
                                json_text(label), "depth", (int)tree->rows.items[view.row].depth,
                                "rolling_hash", hashes[view.row]);
        json_object_update_new(row, measurement_of(&view));
        json_array_append_new(graph, row);
    }
    VEC_FREE(rows);
    return json_pack("{sIsIso}", "rank", (json_int_t)tree->group->rank, "graph_size",
                     (json_int_t)json_array_size(graph), "graph", graph);
}

static json_t *node_of(struct row_view view, json_t *children)
{
    const struct omni_row *row = &view.tree->rows.items[view.row];
    json_t *inclusive = measurement_of(&view);
    view.is_exclusive = true;
    return json_pack("{s{sIsos[i]s[I]sisbsoso}so}", "node", "hash",
                     view.row ? hash_of(label_at(&view)) : 0, "prefix",
                     json_text(view.row ? label_at(&view) : "unknown-hash=0"), "tid",
                     (int)row->thread, "pid", (json_int_t)view.tree->group->pid, "depth",
                     view.row ? (int)row->depth + 1 : 0, "is_dummy", !view.row, "inclusive",
                     inclusive, "exclusive", measurement_of(&view), "children", children);
}

static json_t *roots_of(const struct omni_report *report, const struct omni_tree *tree)
{
    json_t *roots = json_array();
    SCOPED_MEMORY json_t **children = NEW_ARRAY(json_t *, tree->rows.count);
    for (uint32_t row = 0; row < tree->rows.count; row++)
        if (tree->rows.items[row].depth < DEEPEST_TREE)
            json_array_append_new(
                row ? children[omni_node(tree, row)->parent] : roots,
                node_of((struct row_view){.report = report, .tree = tree, .row = row},
                        children[row] = json_array()));
    return roots;
}

static json_t *one_or_each(const struct omni_report *report, json_t *one)
{
    if (report->series_count == 1)
        return one ? one : json_text(report->series->label);
    json_t *each = json_array();
    for (size_t i = 0; i < report->series_count; i++)
        json_array_append_new(each, one ? json_incref(one) : json_text(report->series[i].label));
    json_decref(one);
    return each;
}

void omni_json_add_report(json_t *root, const struct omni_report *report)
{
    const struct omni_settings *settings = report->profile->run->settings;
    const struct component *component = report->component;
    const struct omni_group *group = report->trees.items->group;
    SCOPED(text_vec_free) text_vec names = omni_split(component->ids, " ");
    json_t *ids = json_array(), *ranks = json_array(), *trees = json_array();
    VEC_EACH (name, names)
        json_array_append_new(ids, json_text(*name));
    VEC_EACH (tree, report->trees) {
        if (omni_on(settings, OMNI_JSON_OUTPUT))
            json_array_append_new(ranks, list_of(report, tree));
        if (omni_on(settings, OMNI_TREE_OUTPUT))
            json_array_append_new(trees, roots_of(report, tree));
    }
    json_t *json = json_pack(
        "{s{sisssssO}sosososbsisIsisisisi}", "properties", "value", (int)(component - components),
        "enum", names.items[0], "id", names.items[0], "ids", ids, "type", one_or_each(report, NULL),
        "description", one_or_each(report, json_text(component->description)), "unit_repr",
        one_or_each(report, json_text(report->unit.name)), "thread_scope_only", false,
        "thread_count", (int)group->threads, "mpi_size", (json_int_t)MAX(group->ranks, 1),
        "upcxx_size", 1, "process_count", (int)group->processes, "num_ranks",
        (int)report->trees.count, "concurrency", (int)group->threads);
    json_object_set_new(json, "unit_value",
                        one_or_each(report, json_integer(llround(report->unit.size))));
    // hatchet fails on threads in a "graph", but not in "mpi".
    if (omni_on(settings, OMNI_JSON_OUTPUT))
        json_object_set(json, "ranks", ranks);
    if (omni_on(settings, OMNI_TREE_OUTPUT))
        json_object_set(json, "mpi", trees);
    if (!json_at(root, "timemory", NULL))
        json_object_set_new(root, "timemory", json_object());
    json_object_set_new(json_at(root, "timemory", NULL), names.items[0], json);
    json_decref(ids);
    json_decref(ranks);
    json_decref(trees);
}

static double number_in(const json_t *figure, size_t series)
{
    return json_number_value(json_is_array(figure) ? json_array_get(figure, series) : figure);
}

static uint64_t row_key(const char *label, json_int_t rolling_hash)
{
    return hash_bytes(label, strlen(label)) + (uint64_t)rolling_hash;
}

bool omni_json_subtract(struct omni_report *report, const json_t *earlier)
{
    SCOPED_MEMORY char *id = component_id(report->component);
    const json_t *ranks = json_at(earlier, "timemory", id, "ranks", NULL),
                 *size = json_at(earlier, "timemory", id, "unit_value", NULL), *rank, *old;
    SCOPED(map_free) struct map rows = {0};
    size_t i, j;
    json_array_foreach(ranks, i, rank) json_array_foreach(
        json_at(rank, "graph", NULL), j, old) if (json_is_string(json_at(old, "prefix", NULL)))
        map_put(&rows,
                row_key(json_string_value(json_at(old, "prefix", NULL)),
                        json_integer_value(json_at(old, "rolling_hash", NULL))),
                (uintptr_t)old);
    VEC_EACH (tree, report->trees) {
        SCOPED_MEMORY json_int_t *hashes = rolling_hashes(report, tree);
        for (uint32_t row = 1; row < tree->rows.count; row++) {
            SCOPED_MEMORY char *label = omni_report_label(report, tree, row);
            const json_t *stats =
                json_at((json_t *)map_get(&rows, row_key(label, hashes[row])), "stats", NULL);
            for (i = 0; stats && i < tree->width; i++) {
                struct omni_stats *ours = &omni_stats_of(tree, row)[i];
                double scale = number_in(size, i) / report->unit.size,
                       sum = ours->sum - scale * number_in(json_at(stats, "sum", NULL), i);
                *ours = (struct omni_stats){
                    .sum = sum,
                    .min = ours->min - scale * number_in(json_at(stats, "min", NULL), i),
                    .max = ours->max - scale * number_in(json_at(stats, "max", NULL), i),
                    .squares = 0,
                    .self = ours->sum != 0 ? ours->self * sum / ours->sum : 0};
            }
        }
    }
    return ranks;
}

json_t *omni_json_functions(const struct omni_profile *profile)
{
    json_t *functions = json_object();
    VEC_EACH (label, profile->labels.texts) {
        SCOPED_JSON *name = json_text(*label);
        json_object_set_new(functions, json_string_value(name), json_pack("[I]", hash_of(*label)));
    }
    return json_pack("{s{so}}", profile->run->settings->product->config_key, "functions",
                     functions);
}
