// The critical path by the user's function. A library's time counts for the function that called
// it.
#include "analysis/nccl/analysis.h"
#include "analysis/path/critical_path.h"
#include "analysis/path/delay_costs.h"
#include "analysis/path/what_if.h"
#include "analysis/views/views.h"
#include "base/parallel.h"

#define TEXT_ROWS 20
// Gains are replayed for the first rows, and for more while that takes no more steps than this,
// which is about half a second.
#define LEAST_GAINS 10
#define GAIN_STEPS ((size_t)1 << 23)
// Replays that run at once have about this many spans in all, which take 60 MB.
#define SPANS_AT_ONCE (3 * MIB)

// Time that is no function's, numbered after the profile's functions.
enum other_row {
    ROW_WAKE_UPS,
    ROW_LAUNCHES,
    ROW_STARTS,
    ROW_READY,
    ROW_OUTSIDE,
    ROW_UNEXPLAINED,
    OTHER_ROWS
};
static const char *const other_names[OTHER_ROWS] = {[ROW_WAKE_UPS] = "(wake-ups)",
                                                    [ROW_LAUNCHES] = "(launches)",
                                                    [ROW_STARTS] =
                                                        "(starts of threads and processes)",
                                                    [ROW_READY] = "(ready without a core)",
                                                    [ROW_OUTSIDE] = "(launch and exit)",
                                                    [ROW_UNEXPLAINED] = "(unexplained)"};

struct path_row {
    uint32_t scope, function;
    uint32_t counted; // the last activity that is in `total_ns`
    double path_ns, total_ns, blocked_ns, unexplained_ns;
    double work_ns, mean_ns, delay_ns;
    uint64_t gain_ns;
};

struct path_rows {
    const struct profile *profile;
    const struct wait_graph *graph;
    VEC(struct path_row) rows;
    struct map index;
    size_t gain_count, next_gain;
};

static uint32_t scope_of(const struct wait_graph *graph, uint32_t track)
{
    const struct graph_track *item = &graph->tracks.items[track];
    return item->part->tracks[item->item->kind == TRACK_QUEUE ? item->item->parent : item->id]
        .scope;
}

static uint32_t row_function(const struct wait_graph *graph, const struct activity *activity)
{
    const struct graph_track *track = &graph->tracks.items[activity->track];
    uint32_t others = (uint32_t)graph->profile->functions.count;
    if (activity->kind == WORK_READY)
        return others + ROW_READY;
    if (activity->wait_kind == WAIT_START)
        return others + ROW_STARTS;
    if (activity_is_of_nccl(graph, activity))
        return track->part->functions[activity->function];
    if (activity->kind == WORK_TRANSFER)
        return track->item->kind == TRACK_QUEUE ? others + ROW_LAUNCHES
               : activity->function             ? track->part->functions[activity->function]
                                                : others + ROW_WAKE_UPS;
    return activity->kind == WORK_UNEXPLAINED || !activity->user_function ? others + ROW_UNEXPLAINED
                                                                          : activity->user_function;
}

static struct path_row *row_for(struct path_rows *all, uint32_t scope, uint32_t function)
{
    uint64_t place = map_get(&all->index, key_pair(scope, function));
    if (!place) {
        VEC_PUSH(all->rows, {.scope = scope, .function = function});
        map_put(&all->index, key_pair(scope, function), place = all->rows.count);
    }
    return &all->rows.items[place - 1];
}

static void add_total(struct path_row *row, uint32_t activity, double ns)
{
    row->total_ns += row->counted == activity ? 0 : ns;
    row->counted = activity;
}

static void add_other(struct path_rows *all, enum other_row other, double ns)
{
    if (ns < 1)
        return;
    struct path_row *row = row_for(all, 0, (uint32_t)all->profile->functions.count + other);
    row->path_ns += ns;
    row->total_ns += ns;
    row->unexplained_ns += other == ROW_UNEXPLAINED ? ns : 0;
}

static void add_path(struct path_rows *all)
{
    const struct wait_graph *graph = all->graph;
    const struct critical_path *path = profile_path(all->profile);
    id_vec callers = {0};
    double left_ns = (double)(path->length_ns - path->outside_ns);
    for (uint32_t i = 1; i < graph->activities.count; i++) {
        const struct activity *activity = &graph->activities.items[i];
        double ns = path->activity_ns.items[i];
        if (ns <= 0)
            continue;
        uint32_t scope = scope_of(graph, activity->track);
        struct path_row *row = row_for(all, scope, row_function(graph, activity));
        row->path_ns += ns;
        row->blocked_ns += activity->kind == WORK_BLOCKED ? ns : 0;
        row->unexplained_ns += activity_is_unexplained(graph, activity) ? ns : 0;
        add_total(row, i, ns);
        left_ns -= ns;
        activity_functions(graph, activity, &callers);
        VEC_EACH (caller, callers)
            if (all->profile->functions.items[*caller].is_own)
                add_total(row_for(all, scope, *caller), i, ns);
    }
    VEC_FREE(callers);
    add_other(all, ROW_OUTSIDE, (double)path->outside_ns);
    add_other(all, ROW_UNEXPLAINED, left_ns);
}

// The most that were alive at once.
static size_t count_workers(const struct wait_graph *graph, enum track_kind kind)
{
    number_vec changes = {0}; // twice the time, and 1 for a start
    for (size_t i = 1; i < graph->tracks.count; i++) {
        const struct graph_track *track = &graph->tracks.items[i];
        if (track->is_worker && track->item->kind == kind && track->start_ns < track->end_ns) {
            VEC_PUSH(changes, 2 * track->start_ns + 1);
            VEC_PUSH(changes, 2 * track->end_ns);
        }
    }
    VEC_SORT(changes, number_order);
    size_t alive = 0, most = 1;
    VEC_EACH (change, changes) {
        alive = *change % 2 ? alive + 1 : alive - 1;
        most = MAX(most, alive);
    }
    VEC_FREE(changes);
    return most;
}

static void add_work(struct path_rows *all)
{
    const struct wait_graph *graph = all->graph;
    SCOPED(work_sum_free) struct work_sum sum = {.graph = graph};
    for (uint32_t i = 1; i < graph->tracks.count; i++)
        work_sum_add(&sum, i, 0, graph->length_ns);
    work_sum_finish(&sum);
    double threads = (double)count_workers(graph, TRACK_THREAD),
           queues = (double)count_workers(graph, TRACK_QUEUE),
           nccl_devices = (double)MAX(profile_nccl(all->profile)->chosen_devices, 1);
    for (uint32_t i = 1; i < graph->activities.count; i++) {
        const struct activity *activity = &graph->activities.items[i];
        double ns = sum.activity_ns.items[i];
        if (ns <= 0 || (activity->summed_wait && activity->kind != WORK_TRANSFER))
            continue;
        struct path_row *row =
            row_for(all, scope_of(graph, activity->track), row_function(graph, activity));
        row->work_ns += ns;
        row->mean_ns += activity_is_of_nccl(graph, activity) ? ns / nccl_devices
                        : !graph->tracks.items[activity->track].is_worker
                            ? ns
                            : ns / (activity->kind == WORK_DEVICE ? queues : threads);
    }
    VEC_EACH (cost, profile_delay_costs(all->profile)->costs)
        row_for(all, scope_of(graph, cost->track),
                cost->activity ? row_function(graph, &graph->activities.items[cost->activity])
                               : (uint32_t)all->profile->functions.count + ROW_UNEXPLAINED)
            ->delay_ns += cost->direct_ns + cost->indirect_ns;
}

struct chosen_row {
    const struct wait_graph *graph;
    const struct path_row *row;
};

static bool is_of_row(const void *context, const struct activity *activity)
{
    const struct chosen_row *chosen = context;
    return row_function(chosen->graph, activity) == chosen->row->function &&
           scope_of(chosen->graph, activity->track) == chosen->row->scope;
}

static void find_gains_in_turn(void *context, UNUSED size_t worker)
{
    struct path_rows *all = context;
    for (size_t index; (index = FETCH_ADD(all->next_gain, 1)) < all->gain_count;) {
        struct chosen_row chosen = {.graph = all->graph, .row = &all->rows.items[index]};
        all->rows.items[index].gain_ns = what_if_gain_ns(
            all->graph, &(struct what_if){.chooses = is_of_row, .saving = 1, .context = &chosen});
    }
}

static uint64_t rounded(double ns)
{
    return ns > 0 ? (uint64_t)(ns + 0.5) : 0;
}

// Gives for how many of the first rows.
static size_t find_gains(struct path_rows *all)
{
    const struct wait_graph *graph = all->graph;
    if (!graph->has_order) {
        VEC_EACH (row, all->rows)
            row->gain_ns = rounded(row->path_ns);
        return all->rows.count;
    }
    size_t count = MAX(LEAST_GAINS, GAIN_STEPS / (graph->spans.count + graph->mix_parts.count)),
           top = all->profile->settings->top;
    if (top && !*all->profile->settings->sort && !all->profile->settings->name.count)
        count = MIN(count, top);
    all->gain_count = MIN(count, all->rows.count);
    what_if_prepare(graph);
    parallel_for(MIN(all->gain_count, 1 + SPANS_AT_ONCE / graph->spans.count), find_gains_in_turn,
                 all);
    return all->gain_count;
}

static int row_order(const void *left, const void *right)
{
    const struct path_row *a = left, *b = right;
    return rounded(a->path_ns) != rounded(b->path_ns)     ? ORDER_OF(b->path_ns, a->path_ns)
           : rounded(a->total_ns) != rounded(b->total_ns) ? ORDER_OF(b->total_ns, a->total_ns)
           : rounded(a->work_ns) != rounded(b->work_ns)
               ? ORDER_OF(b->work_ns, a->work_ns)
               : ORDER_OF(key_pair(a->scope, a->function), key_pair(b->scope, b->function));
}

static void put_row(const struct path_rows *all, const struct path_row *row, bool has_gain,
                    struct table *table)
{
    const struct profile *profile = all->profile;
    bool is_function = row->function < profile->functions.count;
    struct known_function function =
        is_function ? profile->functions.items[row->function]
                    : (struct known_function){
                          .name = other_names[row->function - profile->functions.count]};
    table_add_row(table, -(double)table->rows.count);
    scope_put(profile, table, row->scope);
    table_put_number(table, rounded(row->path_ns));
    table_put_real(table, 100 * row->path_ns / (double)MAX(all->graph->length_ns, 1), VALUE_NONE);
    table_put_number_if(table, has_gain && row->function < profile->functions.count + ROW_OUTSIDE,
                        row->gain_ns);
    table_put_number_if(table, is_function, rounded(row->path_ns - row->mean_ns));
    table_put_number(table, rounded(row->delay_ns));
    table_put_number(table, rounded(row->total_ns));
    table_put_number(table, rounded(row->work_ns));
    table_put_number(table, rounded(row->blocked_ns));
    table_put_number(table, rounded(row->unexplained_ns));
    table_put_text(table, function.module);
    table_put_text(table, function.file);
    table_put_number_if(table, function.line, function.line);
    if (stretches_coverage(&all->graph->stretches) < 1)
        table_put_real(table, 100 * stretches_coverage(&all->graph->stretches), VALUE_NONE);
    table_put_text(table, function.name);
}

void view_path(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"path_ns", VALUE_NS, COLUMN_ALWAYS}, {"path_pct", VALUE_PERCENT},
                  {"gain_ns", VALUE_NS, COLUMN_ALWAYS}, {"imbalance_ns", VALUE_NS},
                  {"caused_wait_ns", VALUE_NS}, {"total_ns", VALUE_NS},
                  {"work_ns", VALUE_NS, COLUMN_MINOR}, {"blocked_ns", VALUE_NS, COLUMN_MINOR},
                  {"unexplained_ns", VALUE_NS, COLUMN_MINOR}, {"module", VALUE_TEXT},
                  {"file", VALUE_TEXT, COLUMN_MINOR}, {"line", VALUE_ID, COLUMN_MINOR});
    struct path_rows all = {.profile = profile, .graph = profile_graph(profile)};
    if (stretches_coverage(&all.graph->stretches) < 1)
        TABLE_COLUMNS(table, {"coverage_pct", VALUE_PERCENT});
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL});
    if (!all.graph->last_track)
        return;
    add_path(&all);
    add_work(&all);
    VEC_SORT(all.rows, row_order);
    size_t gains = find_gains(&all);
    for (size_t i = 0; i < all.rows.count; i++)
        put_row(&all, &all.rows.items[i], i < gains, table);
    table_keep_major(table, TEXT_ROWS);
    VEC_FREE(all.rows);
    map_free(&all.index);
}
