// The summary's parts on I/O, MPI, OpenMP, locks, the heap and counters.
#include <inttypes.h>

#include "analysis/devices.h"
#include "analysis/mpi.h"
#include "analysis/views.h"
#include "bare/text.h"
#include "base/units.h"
#include "export/summary_page.h"

#define RANK_ROWS 8

// The first rows by `measure` that reach `least`, in the given columns.
static void print_excerpt(const struct page *page, const char *title, const struct table *view,
                          const char *measure, double least, size_t rows, const char *columns)
{
    SCOPED(table_free) struct table table = {0};
    SCOPED_MEMORY char *names = text_copy(columns);
    for (char *rest = names; rest;)
        table_add_columns(&table, &view->columns.items[table_column(view, strsep(&rest, " "))], 1);
    VEC_EACH (row, view->rows) {
        double value = measure ? (double)number_named(view, row, measure) : row->rank;
        if (value < least)
            continue;
        table_add_row(&table, value);
        copy_cells(&table, view, row, 0);
    }
    table_sort_by_rank(&table);
    table.rows.count = MIN(table.rows.count, rows);
    print_part(page, title, &table);
}

static void print_verdict(const struct page *page, const struct mpi_analysis *mpi)
{
    double wall_ns = 0, wait_ns = 0;
    const struct mpi_rank *latest = mpi->ranks.items;
    VEC_EACH (rank, mpi->ranks) {
        wall_ns += (double)profile_track_ns(rank->part, rank->track);
        wait_ns += (double)mpi_wait_ns(&rank->figures);
        latest = rank->caused_ns > latest->caused_ns ? rank : latest;
    }
    if (wait_ns > NOTABLE_SHARE * wall_ns && latest->caused_ns)
        fprintf(page->out,
                "The ranks spent %.0f%% of their time waiting for each other, %.0f%% of that for "
                "rank %" PRIu64 ".\n",
                100 * wait_ns / wall_ns, 100 * (double)latest->caused_ns / wait_ns,
                latest->track->rank);
}

static void print_mpi(const struct page *page)
{
    const struct mpi_analysis *mpi = profile_mpi(page->profile);
    if (!mpi->ranks.count)
        return;
    SCOPED(table_free) struct table ranks = {0}, calls = {0};
    view_ranks(page->profile, &ranks);
    view_mpi(page->profile, &calls);
    bool all = ranks.rows.count <= RANK_ROWS;
    const char *columns =
        "rank total_ns wait_ns wait_share_pct late_rank caused_wait_ns sent_bytes host";
    print_excerpt(page, all ? "MPI by rank" : "MPI: the ranks that others waited for most", &ranks,
                  all ? NULL : "caused_wait_ns", -1e18, RANK_ROWS, columns);
    print_verdict(page, mpi);
    print_excerpt(page, "MPI calls", &calls, "total_ns", NOTABLE_SHARE * (double)page->wall_ns,
                  OTHER_ROWS, "rank total_ns wait_ns late_rank calls sent_bytes name");
}

static void print_metrics(const struct page *page)
{
    SCOPED(table_free) struct table metrics = {0};
    if (!profile_fact(page->profile, FACT_METERED))
        return;
    view_metrics(page->profile, &metrics);
    VEC_EACH (row, metrics.rows)
        row->rank = text_equal(cell_named(&metrics, row, "name")->text, WHOLE_ROW_NAME) ? 0 : -1;
    print_excerpt(page, "Counters and metrics (--view metrics)", &metrics, NULL, 0, SIZE_MAX,
                  "total metric");
}

// Many small files count by their folder.
static void print_files(const struct page *page, double notable_ns)
{
    struct settings settings = *page->profile->settings;
    struct profile profile = *page->profile;
    settings.top = OTHER_ROWS;
    profile.settings = &settings;
    SCOPED(table_free) struct table files = {0}, folders = {0};
    view_files(&profile, &files);
    view_folders(&profile, &folders);
    bool by_folder = false;
    VEC_EACH (row, folders.rows)
        by_folder |= number_named(&folders, row, "files") > OTHER_ROWS && row->rank >= notable_ns;
    print_excerpt(
        page, by_folder ? "I/O by folder" : "I/O by file", by_folder ? &folders : &files, NULL,
        notable_ns, OTHER_ROWS,
        by_folder
            ? "total_ns files opens reads read_bytes writes written_bytes metadata_pct times_read "
              "path"
            : "total_ns opens reads read_bytes writes written_bytes metadata_pct times_read path");
}

static void print_idle_devices(const struct page *page)
{
    const device_use_vec *devices = profile_devices(page->profile);
    for (const struct device_use *device = devices->items;
         devices->count && device < devices->items + MIN(devices->count, RANK_ROWS); device++) {
        SCOPED_MEMORY char *line =
            text_format("%s was busy for %.0f%% of %s%s%s.", device->name,
                        100 * (double)device->busy_ns / (double)MAX(device->span_ns, 1),
                        format_ns((double)device->span_ns).text,
                        device->causes.count ? ", and idle mostly during " : "",
                        device->causes.count
                            ? page->profile->functions.items[device->causes.items->function].name
                            : "");
        print_line(page->out, line);
    }
}

void summary_print_sources(const struct page *page)
{
    double notable_ns = NOTABLE_SHARE * (double)page->wall_ns;
    SCOPED(table_free) struct table gpu = {0}, regions = {0}, locks = {0}, heap = {0};
    print_files(page, notable_ns);
    print_mpi(page);
    view_gpu(page->profile, &gpu);
    print_excerpt(page, "GPU", &gpu, NULL, 0, RANK_ROWS,
                  "total_ns calls mean_ns bytes_per_s kind name");
    print_idle_devices(page);
    view_openmp(page->profile, &regions);
    print_excerpt(page, "OpenMP regions", &regions, "total_ns", notable_ns, OTHER_ROWS,
                  "total_ns calls threads wait_share_pct imbalance_ns name");
    view_locks(page->profile, &locks);
    // The other kinds are under "Waiting".
    VEC_EACH (row, locks.rows)
        row->rank = cell_named(&locks, row, "holder")->type
                        ? (double)number_named(&locks, row, "wait_ns")
                        : -1;
    print_excerpt(page, "Contended locks", &locks, NULL, notable_ns, OTHER_ROWS,
                  "wait_ns waits lock site holder");
    view_heap(page->profile, &heap);
    print_excerpt(page, "Heap", &heap, NULL, 1, OTHER_ROWS,
                  "allocated_bytes allocations peak_bytes site");
    print_metrics(page);
}
