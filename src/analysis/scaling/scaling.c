#include "analysis/scaling/scaling.h"

#include "analysis/path/critical_path.h"
#include "analysis/scaling/workers.h"
#include "analysis/summaries/attribution.h"
#include "analysis/summaries/window.h"

// Smaller losses, as a share of the run's time, are noise.
#define LEAST_LOST_SHARE 0.005
#define TEXT_ROWS_OF_A_KIND 8

static const char *const kind_names[] = {[SCALING_FUNCTION] = "function",
                                         [SCALING_COMMUNICATION] = "communication",
                                         [SCALING_OTHER] = "other",
                                         [SCALING_WAIT] = "wait"};

static const char *kept_text(struct scaling *scaling, const char *text)
{
    return text && *text ? strings_text(&scaling->texts, strings_add(&scaling->texts, text)) : NULL;
}

// `call` is what the function was in, or NULL. Runs are matched by name and module.
static void add_time(struct scaling *scaling, struct scaling_size *size, enum scaling_kind kind,
                     const char *call, const struct known_function *function, double ns)
{
    // Without a site, a call has only itself on its stack.
    if (call && function && text_equal(call, function->name))
        function = NULL;
    SCOPED_MEMORY char *name = call && function ? text_format("%s in %s", call, function->name)
                                                : text_copy(call ? call : function->name);
    uint64_t key =
        hash_word(key_pair(strings_add(&scaling->texts, name),
                           strings_add(&scaling->texts, function ? function->module : ""))) +
        kind;
    if (!map_get(&scaling->part_numbers, key)) {
        VEC_PUSH(scaling->parts, {.kind = kind,
                                  .name = kept_text(scaling, name),
                                  .module = function ? kept_text(scaling, function->module) : NULL,
                                  .file = function ? kept_text(scaling, function->file) : NULL,
                                  .line = function ? function->line : 0});
        map_put(&scaling->part_numbers, key, scaling->parts.count);
    }
    *VEC_REACH(size->part_ns, map_get(&scaling->part_numbers, key) - 1) += ns;
}

static const struct known_function *known(const struct profile *profile, uint32_t function)
{
    return function ? &profile->functions.items[function] : NULL;
}

// Such as MPI_Allreduce, or "omp barrier".
static const char *wait_name(const struct graph_track *track, uint32_t function, unsigned kind)
{
    return function ? catalog_text(track->part->catalog,
                                   function_at(track->part->catalog, function)->name)
                    : wait_kind_name(kind);
}

static void add_path(struct scaling *scaling, struct scaling_size *size,
                     const struct wait_graph *graph)
{
    const struct critical_path *path = profile_path(graph->profile);
    double rest_ns = (double)profile_wall_ns(graph->profile);
    for (size_t id = 1; id < path->activity_ns.count; id++) {
        const struct activity *activity = &graph->activities.items[id];
        const struct known_function *function = known(graph->profile, activity->user_function);
        double ns = path->activity_ns.items[id];
        if (ns <= 0)
            continue;
        if (activity->kind == WORK_READY)
            add_time(scaling, size, SCALING_OTHER, "(ready without a core)", NULL, ns);
        else if (activity->kind == WORK_TRANSFER)
            add_time(scaling, size, SCALING_COMMUNICATION,
                     wait_name(&graph->tracks.items[activity->track], activity->function,
                               activity->wait_kind),
                     function, ns);
        else if (function)
            add_time(scaling, size, SCALING_FUNCTION, NULL, function, ns);
        else
            continue;
        rest_ns -= ns;
    }
    add_time(scaling, size, SCALING_OTHER, "(unexplained)", NULL, rest_ns);
}

// Waits are summed by place first, since naming one takes a walk over its stack.
static void add_waits(struct scaling *scaling, struct scaling_size *size,
                      const struct wait_graph *graph, const struct graph_track *track)
{
    struct place {
        const struct graph_wait *wait;
        uint64_t ns;
    };
    VEC(struct place) places = {0};
    SCOPED(map_free) struct map numbers = {0};
    for (uint32_t id = track->first_wait; id < track->end_wait; id++) {
        const struct graph_wait *wait = &graph->waits.items[id];
        // A thread that only waits for the workers to end is none of them.
        if (wait->kind == WAIT_START || wait->kind == WAIT_JOIN || wait->kind == WAIT_CHILD)
            continue;
        uint64_t key = hash_word(key_pair(wait->stack, wait->function)) + wait->kind;
        if (!map_get(&numbers, key)) {
            VEC_PUSH(places, {.wait = wait});
            map_put(&numbers, key, places.count);
        }
        places.items[map_get(&numbers, key) - 1].ns += graph_waited_ns(wait);
    }
    VEC_EACH (place, places) {
        uint32_t function = user_function_of_site(graph->profile, track->part, place->wait->stack);
        bool has_site = place->wait->kind != WAIT_OMP_IDLE;
        add_time(scaling, size, SCALING_WAIT,
                 wait_name(track, place->wait->function, place->wait->kind),
                 has_site ? known(graph->profile, function) : NULL,
                 (double)place->ns / (double)size->size);
    }
    VEC_FREE(places);
}

static int size_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct scaling_size *)a)->size, ((const struct scaling_size *)b)->size);
}

static struct scaling_size *size_of(struct scaling *scaling, uint64_t size)
{
    size_t rank = VEC_RANK(scaling->sizes, size, size);
    if (rank && scaling->sizes.items[rank - 1].size == size)
        return &scaling->sizes.items[rank - 1];
    VEC_PUSH(scaling->sizes, {.size = size});
    VEC_SORT(scaling->sizes, size_order);
    return &scaling->sizes.items[rank];
}

struct error *scaling_add_run(struct scaling *scaling, const struct profile *profile,
                              uint64_t given_size)
{
    const struct wait_graph *graph = profile_graph(profile);
    if (!profile_wall_ns(profile))
        return error_usage("%s has recorded no time", profile->run.items->path);
    if (!scaling->command)
        scaling->command = text_copy(fact_text(profile->parts.items->catalog, FACT_COMMAND));
    struct scaling_size *size = size_of(scaling, given_size ? given_size : workers_count(graph));
    size->runs++;
    size->wall_ns += (double)profile_wall_ns(profile);
    size->cpu_ns += (double)profile_cpu_ns(profile);
    add_path(scaling, size, graph);
    VEC_EACH (track, graph->tracks)
        if (track_is_worker(graph, track))
            add_waits(scaling, size, graph, track);
    return NULL;
}

void scaling_free(struct scaling *scaling)
{
    VEC_EACH (size, scaling->sizes)
        VEC_FREE(size->part_ns);
    VEC_FREE(scaling->sizes);
    VEC_FREE(scaling->parts);
    strings_free(&scaling->texts);
    map_free(&scaling->part_numbers);
    free(scaling->command);
}

double scaling_time_ns(const struct scaling_size *size, size_t part)
{
    double ns = part == WHOLE_RUN            ? size->wall_ns
                : part < size->part_ns.count ? size->part_ns.items[part]
                                             : 0;
    return ns / (double)size->runs;
}

double scaling_ideal_ns(const struct scaling *scaling, const struct scaling_size *size, size_t part)
{
    const struct scaling_size *smallest = scaling->sizes.items;
    return scaling_time_ns(smallest, part) *
           (scaling->is_weak ? 1 : (double)smallest->size / (double)size->size);
}

static void put_ns(struct table *table, double ns)
{
    table_put_number(table, (uint64_t)(MAX(ns, 0) + 0.5));
}

static void put_times(const struct scaling *scaling, struct table *table,
                      const struct scaling_size *size, size_t part)
{
    put_ns(table, scaling_time_ns(size, part));
    put_ns(table, scaling_ideal_ns(scaling, size, part));
    put_ns(table, scaling_lost_ns(scaling, size, part));
    table_put_real(table,
                   100 * MAX(scaling_lost_ns(scaling, size, part), 0) /
                       scaling_time_ns(size, WHOLE_RUN),
                   VALUE_NONE);
}

static void put_empty(struct table *table, size_t count)
{
    while (count--)
        table_put_text(table, NULL);
}

static void add_run_row(const struct scaling *scaling, struct table *table,
                        const struct scaling_size *size)
{
    table_add_row(table, 0);
    table_put_text(table, "run");
    table_put_number(table, size->size);
    put_times(scaling, table, size, WHOLE_RUN);
    table_put_real(table, scaling_speedup(scaling, size), VALUE_NONE);
    table_put_real(table, scaling_efficiency(scaling, size), VALUE_NONE);
    put_ns(table, size->cpu_ns / (double)size->runs);
    table_put_number(table, size->runs);
    put_empty(table, 4);
}

struct loss {
    size_t part;
    double ns;
};

static int loss_order(const void *left, const void *right)
{
    const struct loss *a = left, *b = right;
    return a->ns != b->ns ? ORDER_OF(b->ns, a->ns) : ORDER_OF(a->part, b->part);
}

static void add_loss_rows(const struct scaling *scaling, struct table *table,
                          const struct scaling_size *size)
{
    VEC(struct loss) losses = {0};
    for (size_t part = 0; part < scaling->parts.count; part++)
        if (scaling_lost_ns(scaling, size, part) >=
            LEAST_LOST_SHARE * scaling_time_ns(size, WHOLE_RUN))
            VEC_PUSH(losses, {.part = part, .ns = scaling_lost_ns(scaling, size, part)});
    VEC_SORT(losses, loss_order);
    size_t shown[2] = {0};
    VEC_EACH (loss, losses) {
        const struct scaling_part *part = &scaling->parts.items[loss->part];
        table_add_row(table, 0)->minor = size != &VEC_LAST(scaling->sizes) ||
                                         ++shown[part->kind == SCALING_WAIT] > TEXT_ROWS_OF_A_KIND;
        table_put_text(table, kind_names[part->kind]);
        table_put_number(table, size->size);
        put_times(scaling, table, size, loss->part);
        put_empty(table, 4);
        table_put_text(table, part->name);
        table_put_text(table, part->module);
        table_put_text(table, part->file);
        table_put_number_if(table, part->file, part->line);
    }
    VEC_FREE(losses);
}

void scaling_table(const struct scaling *scaling, struct table *table)
{
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT}, {"size", VALUE_ID}, {"time_ns", VALUE_NS},
                  {"ideal_ns", VALUE_NS}, {"lost_ns", VALUE_NS}, {"lost_pct", VALUE_PERCENT},
                  {"speedup", VALUE_REAL}, {"efficiency", VALUE_REAL}, {"cpu_ns", VALUE_NS},
                  {"runs", VALUE_COUNT}, {"name", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT},
                  {"file", VALUE_TEXT}, {"line", VALUE_ID});
    VEC_EACH (size, scaling->sizes)
        add_run_row(scaling, table, size);
    for (size_t i = scaling->sizes.count; --i;)
        add_loss_rows(scaling, table, &scaling->sizes.items[i]);
}
