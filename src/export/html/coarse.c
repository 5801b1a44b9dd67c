#include "export/html/coarse.h"

#include "export/html/page.h"
#include "export/html/run_facts.h"

// One grid divides only the ranks, and so can do that finely. The other divides the time too.
#define MOST_GROUPS 128
#define MOST_PERIODS 16
#define MOST_CELLS 128
// With epochs, so many are summed whatever they cost. Fewer would tell nothing apart.
#define LEAST_PERIODS 4
// With so many, the periods stay about equal if each is made to end with one.
#define EPOCHS_PER_PERIOD 3
// Of all cells of a grid together. That is 300 kB at most.
#define GRID_NODES 24000
#define MOST_CELL_NODES 2000
// Each period is summed by itself. This many events take about 40 ms, and an item of a
// catalog takes as long as twenty events.
#define EVENT_BUDGET (2 * 1000 * 1000)
#define EVENTS_PER_ITEM 20
// A short run gets less, since this counts against the overhead cap.
#define LEAST_EVENT_BUDGET (400 * 1000)
#define RUN_NS_PER_EVENT 10000

struct grid {
    struct json_writer *json;
    const struct sources *sources;
    struct flame *shape; // the nodes of all cells
    const number_vec *ranks;
    size_t per_group, groups; // group 0 has what belongs to no rank
    size_t cell_nodes;
};

static uint32_t group_of(const struct grid *grid, const struct catalog *catalog, uint32_t id)
{
    const struct track_item *track = track_at(catalog, id);
    const struct track_item *process =
        track->kind >= TRACK_THREAD ? track_at(catalog, track->parent) : track;
    const uint64_t *rank = process->ranks ? bsearch(&process->rank, grid->ranks->items,
                                                    grid->ranks->count, sizeof *rank, number_order)
                                          : NULL;
    return rank ? (uint32_t)(1 + (size_t)(rank - grid->ranks->items) / grid->per_group) : 0;
}

static void write_stacks(const struct grid *grid, struct flame *flame)
{
    page_fit_flame(flame, grid->cell_nodes);
    SCOPED_MEMORY uint32_t *places = flame_add_shape(grid->shape, flame);
    json_begin_array(grid->json, "stacks");
    for (size_t i = 1; i < flame->nodes.count; i++) {
        uint64_t numbers[1 + FLAME_MEASURES] = {places[i]};
        size_t count = 0;
        for (unsigned measure = 0; measure < FLAME_MEASURES; measure++)
            if ((numbers[1 + measure] = flame->nodes.items[i].self_ns[0][measure] / NS_PER_US))
                count = 2 + measure;
        if (count)
            page_write_numbers(grid->json, NULL, numbers, count);
    }
    json_end_array(grid->json);
}

static void write_lines(const struct grid *grid, const struct line_costs *costs, uint32_t group)
{
    json_begin_array(grid->json, "lines");
    VEC_EACH (cost, costs->rows) {
        uint32_t file = cost->scope == group ? sources_file_of(grid->sources, costs, cost) : 0;
        const uint64_t numbers[] = {file - 1, cost->line, cost->self_ns / NS_PER_US,
                                    cost->total_ns / NS_PER_US};
        if (file)
            page_write_numbers(grid->json, NULL, numbers, COUNT_OF(numbers));
    }
    json_end_array(grid->json);
}

// In a copy of the profile, each group of ranks is a scope.
static void write_period(const struct grid *grid, const struct profile *profile, uint64_t from_ns,
                         uint64_t to_ns)
{
    SCOPED_MEMORY struct profile_part *parts = NEW_ARRAY(struct profile_part, profile->parts.count);
    for (size_t i = 0; i < profile->parts.count; i++) {
        parts[i] = profile->parts.items[i];
        struct track_totals *tracks = NEW_ARRAY(struct track_totals, track_count(parts[i].catalog));
        for (uint32_t id = 1; id < track_count(parts[i].catalog); id++) {
            tracks[id] = parts[i].tracks[id];
            tracks[id].scope = group_of(grid, parts[i].catalog, id);
        }
        parts[i].tracks = tracks;
    }
    struct profile grouped = *profile;
    grouped.parts.items = parts;
    SCOPED(line_costs_free) struct line_costs costs;
    line_costs_sum(&costs, &grouped);
    grouped.ends_stacks_at_mpi = true;
    SCOPED(call_tree_free) struct call_tree tree;
    call_tree_build(&tree, &grouped);
    SCOPED_MEMORY struct flame *flames = NEW_ARRAY(struct flame, grid->groups);
    flames_add_by_scope(flames, &tree);
    json_break_line(grid->json);
    json_begin_object(grid->json, NULL);
    json_put_number(grid->json, "from", from_ns);
    json_put_number(grid->json, "to", to_ns);
    json_begin_array(grid->json, "cells");
    for (uint32_t group = 0; group < grid->groups; group++) {
        json_begin_object(grid->json, NULL);
        write_stacks(grid, &flames[group]);
        write_lines(grid, &costs, group);
        json_end_object(grid->json);
        flame_free(&flames[group]);
    }
    json_end_array(grid->json);
    json_end_object(grid->json);
    for (size_t i = 0; i < profile->parts.count; i++)
        free((void *)parts[i].tracks);
}

static void begin_grid(struct grid *grid, const char *key, size_t most_groups, size_t periods)
{
    size_t ranks = grid->ranks->count;
    grid->per_group = ranks ? (ranks - 1) / most_groups + 1 : 1;
    grid->groups = 1 + (ranks + grid->per_group - 1) / grid->per_group;
    grid->cell_nodes = MIN(GRID_NODES / periods / MAX(grid->groups - 1, 1), MOST_CELL_NODES);
    json_begin_object(grid->json, key);
    json_begin_array(grid->json, "groups");
    json_put_text(grid->json, NULL, "");
    for (size_t first = 0; first < ranks; first += grid->per_group)
        page_write_ranks(grid->json, NULL, grid->ranks->items + first,
                         MIN(grid->per_group, ranks - first));
    json_end_array(grid->json);
    json_begin_array(grid->json, "periods");
}

static void end_grid(const struct grid *grid)
{
    json_end_array(grid->json);
    json_end_object(grid->json);
}

static bool has_fine_epochs(const struct capture *capture)
{
    return capture->epochs.count >= EPOCHS_PER_PERIOD * MOST_PERIODS;
}

// A range reads the events of the epochs at its two ends, or without epochs all events.
static uint64_t events_for_period(const struct capture *capture)
{
    uint64_t most = 0;
    VEC_EACH (epoch, capture->epochs)
        most = MAX(most, epoch->events);
    return capture->epochs.count ? 2 * most : fact_value(&capture->catalog, FACT_EVENTS);
}

// Causal runs come one after the other, and have no common time.
static size_t count_periods(const struct profile *profile)
{
    uint64_t events = 1, budget = LEAST_EVENT_BUDGET;
    size_t least = LEAST_PERIODS;
    VEC_EACH (capture, profile->run) {
        const struct catalog *catalog = &capture->catalog;
        if (*fact_text(catalog, FACT_CAUSAL) ||
            (fact_value(catalog, FACT_SUMMARY_ONLY) && !capture->epochs.count))
            return 0;
        least = capture->epochs.count ? least : 0;
        budget = capture->epochs.count
                     ? MAX(budget, (capture->end_ns - capture->start_ns) / RUN_NS_PER_EVENT)
                     : EVENT_BUDGET;
        events += capture == profile->run.items && has_fine_epochs(capture)
                      ? 0
                      : events_for_period(capture);
        events += EVENTS_PER_ITEM * ((uint64_t)function_count(catalog) + track_count(catalog) +
                                     counter_count(catalog));
    }
    return MAX(MIN(MIN(budget, EVENT_BUDGET) / events, MOST_PERIODS), least);
}

// A period that ends with an epoch reads no events there.
static uint64_t end_of_period(const struct profile *whole, struct time_range all, size_t number,
                              size_t periods)
{
    const struct capture *first = whole->run.items;
    uint64_t ns = all.from_ns + (all.to_ns - all.from_ns) / periods * number;
    size_t epoch = epoch_at(&first->epochs, first->start_ns + ns);
    if (has_fine_epochs(first) && epoch < first->epochs.count && !whole->settings->to &&
        !whole->settings->from)
        ns = excess(first->epochs.items[epoch].end_ns, first->start_ns);
    return number == periods ? all.to_ns : MIN(ns, all.to_ns);
}

static void write_periods(const struct grid *grid, const struct profile *whole, size_t periods)
{
    struct time_range all = profile_time_range(whole);
    struct settings settings = *whole->settings;
    settings.from = all.from_ns;
    for (size_t i = 1; i <= periods; i++) {
        settings.to = end_of_period(whole, all, i, periods);
        if (settings.to <= settings.from)
            continue;
        SCOPED(profile_free) struct profile profile = {0};
        struct error *error = profile_load_stacks(&profile, &whole->run, &settings);
        error_free(error);
        if (error)
            return;
        // A range may have been widened, and the next must not overlap it.
        uint64_t to_ns = MAX(settings.to, profile_time_range(&profile).to_ns);
        write_period(grid, &profile, settings.from, to_ns);
        settings.from = to_ns;
    }
}

void page_write_coarse(struct json_writer *json, const struct profile *profile,
                       const struct sources *sources)
{
    SCOPED(flame_free) struct flame shape = {0};
    number_vec ranks = run_ranks(&profile->run);
    struct grid grid = {.json = json, .sources = sources, .shape = &shape, .ranks = &ranks};
    json_begin_object(json, "coarse");
    if (ranks.count > 1) {
        begin_grid(&grid, "byRank", MOST_GROUPS, 1);
        write_period(&grid, profile, profile_time_range(profile).from_ns,
                     profile_time_range(profile).to_ns);
        end_grid(&grid);
    }
    size_t periods = count_periods(profile);
    if (periods > 1) {
        begin_grid(&grid, "byTime", MOST_CELLS / periods, periods);
        write_periods(&grid, profile, periods);
        end_grid(&grid);
    }
    VEC_REACH(shape.nodes, 0);
    page_write_flame(json, "shape", &shape);
    json_end_object(json);
    VEC_FREE(ranks);
}
