#include "analysis/views/caveats.h"

#include "analysis/path/graph.h"
#include "analysis/steps/steps.h"
#include "analysis/summaries/window.h"
#include "analysis/waits/mpi.h"

bool profile_has_samples(const struct profile *profile)
{
    return profile_fact(profile, FACT_SAMPLING_HZ);
}

bool profile_has_blocked_time(const struct profile *profile)
{
    bool has = false;
    VEC_EACH (part, profile->parts)
        has |= part->recorded.blocked_time && fact_value(part->catalog, FACT_SAMPLING_HZ);
    return has;
}

static void empty_column(struct table *table, const char *name)
{
    size_t column = table_column(table, name);
    VEC_EACH (row, table->rows)
        if (column != SIZE_MAX)
            table->cells.items[row->first_cell + column] = (struct cell){0};
}

static void empty_unmeasured(const struct view *view, const struct profile *profile,
                             struct table *table)
{
    bool is_of_code = view->make == view_functions || view->make == view_tree;
    if (!is_of_code && view->make != view_lines && view->make != view_threads)
        return;
    if (!profile_has_samples(profile)) {
        empty_column(table, "samples");
        empty_column(table, "self_samples");
    }
    if (!profile_has_samples(profile) && is_of_code) {
        empty_column(table, "cpu_ns");
        empty_column(table, "self_cpu_ns");
    }
    static const char *const of_sleep[] = {"blocked_ns", "self_blocked_ns", "parked_ns", "parked"};
    for (size_t i = 0; i < COUNT_OF(of_sleep) && !profile_has_blocked_time(profile); i++)
        empty_column(table, of_sleep[i]);
}

static bool is_of_io(const struct view *view)
{
    return view->make == view_files || view->make == view_folders || view->make == view_mounts ||
           view->make == view_io;
}

static bool is_of_ucx(const struct view *view)
{
    return view->make == view_ucx || view->make == view_peers;
}

static bool is_of_device_work(const struct view *view)
{
    return view->make == view_gpu || view->make == view_launches;
}

static bool is_of_device_memory(const struct view *view)
{
    return view->make == view_gpu_memory || view->make == view_migrations;
}

static bool is_of_whole_run(const struct view *view, const struct profile *profile)
{
    const struct settings *settings = profile->settings;
    if (is_of_io(view) || view->make == view_locks || view->make == view_openmp ||
        view->make == view_heap || is_of_ucx(view) || is_of_device_memory(view))
        return profile_cuts_tallies(profile);
    // Counts go on during pauses, and belong to no process.
    if (view->make == view_coverage || view->make == view_causal)
        return profile_cuts_tallies(profile) || profile_cuts_time(profile) ||
               filter_chooses_processes(settings);
    return (is_of_device_work(view) || view->make == view_processes) && settings->thread.count;
}

// The share of the run that the view's estimates are made from; 1 if it has none. The path says so
// by itself.
static double coverage_of(const struct view *view, const struct profile *profile)
{
    const struct wait_graph *graph = profile_cached(profile, CACHED_GRAPH);
    const struct mpi_analysis *mpi = profile_cached(profile, CACHED_MPI);
    if ((view->make == view_findings || view->make == view_efficiency) && graph && graph->has_order)
        return stretches_coverage(&graph->stretches);
    bool is_estimated =
        view->make == view_findings || view->make == view_mpi || view->make == view_ranks ||
        view->make == view_gil || view->make == view_gc || view->make == view_asyncio ||
        view->make == view_gpu || view->make == view_nccl || view->make == view_collectives ||
        (view->make == view_steps && profile_steps(profile)->series.has_gaps) ||
        ((view->make == view_traffic || view->make == view_matrix) && mpi &&
         mpi->has_estimated_traffic);
    return is_estimated ? excerpt_coverage(profile_excerpt(profile)) : 1;
}

// The caller fills its cells.
static void add_last_column(struct table *table, struct column column)
{
    __typeof__(table->cells) cells = {0};
    VEC_EACH (row, table->rows) {
        for (size_t i = 0; i < table->columns.count; i++)
            VEC_PUSH(cells, *table_cell(table, row, i));
        row->first_cell = cells.count - table->columns.count;
        VEC_PUSH(cells, {.type = column.type});
    }
    VEC_FREE(table->cells);
    table->cells = cells;
    VEC_PUSH(table->columns, column);
}

static struct cell *last_cell(const struct table *table, const struct table_row *row)
{
    return &table->cells.items[row->first_cell + table->columns.count - 1];
}

void caveats_apply(const struct view *view, const struct profile *profile, struct table *table)
{
    empty_unmeasured(view, profile, table);
    double coverage = coverage_of(view, profile);
    if (coverage < 1) {
        add_last_column(table, (struct column){.name = "coverage_pct", .type = VALUE_PERCENT});
        VEC_EACH (row, table->rows)
            last_cell(table, row)->real = 100 * coverage;
    }
    bool is_all = is_of_whole_run(view, profile), is_any = is_all;
    VEC_EACH (row, table->rows)
        is_any |= row->is_of_whole_run |= is_all;
    if (!is_any)
        return;
    add_last_column(table, (struct column){.name = WHOLE_RUN_COLUMN, .type = VALUE_FLAG});
    VEC_EACH (row, table->rows)
        last_cell(table, row)->number = row->is_of_whole_run;
}

const char *caveat_switched_off(const struct view *view, const struct profile *profile)
{
    const struct settings *recorded = &profile->parts.items->recorded;
    bool is_of_traffic = view->make == view_traffic || view->make == view_matrix,
         is_of_mpi = is_of_traffic || view->make == view_mpi || view->make == view_ranks,
         is_of_nccl = view->make == view_nccl || view->make == view_collectives,
         is_sampled = view->make == view_lines || view->make == view_waits;
    const struct {
        bool is_off;
        const char *option;
    } causes[] = {
        {is_of_io(view) && !recorded->io, "with --io=false"},
        {is_of_mpi && !recorded->mpi, "with --mpi=false"},
        {is_of_ucx(view) && recorded->ucx == UCX_OFF, "with --ucx off"},
        {is_of_ucx(view) && recorded->ucx == UCX_AUTO && profile->has_mpi, "without --ucx all"},
        {is_of_traffic && recorded->summary_only, "with --summary-only"},
        {is_sampled && !profile_has_samples(profile), "with -f 0"},
        {view->make == view_waits && !recorded->blocked_time, "with --blocked-time=false"},
        {view->make == view_locks && recorded->locks == LOCKS_OFF, "with --locks off"},
        {view->make == view_openmp && !recorded->openmp, "with --openmp=false"},
        {is_of_nccl && !recorded->gpu, "with --gpu=false"},
        {is_of_nccl && recorded->summary_only, "with --summary-only"},
        {(is_of_device_work(view) || is_of_device_memory(view)) && !recorded->gpu,
         "with --gpu=false"},
        {view->make == view_heap && !recorded->heap, "without --heap"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].is_off)
            return causes[i].option;
    return NULL;
}
