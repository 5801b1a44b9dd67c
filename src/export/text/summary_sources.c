// The summary's parts on I/O, MPI, OpenMP, locks, the heap and counters.
#include <inttypes.h>

#include "analysis/gpu/kernel_names.h"
#include "analysis/gpu/work_view.h"
#include "analysis/views/views.h"
#include "analysis/waits/devices.h"
#include "analysis/waits/mpi.h"
#include "bare/text.h"
#include "base/units.h"
#include "export/text/summary_page.h"

#define RANK_ROWS 8
#define NOTABLE_DEVICE_BYTES MIB

// The first rows by `measure` that reach `least`, in the given columns.
static void print_excerpt(const struct summary *summary, const char *title,
                          const struct table *view, const char *measure, double least, size_t rows,
                          const char *columns)
{
    SCOPED(table_free) struct table table = {0};
    SCOPED_MEMORY char *names = text_copy(columns);
    for (char *rest = names; rest;)
        table_add_columns(&table, &view->columns.items[table_column(view, strsep(&rest, " "))], 1);
    VEC_EACH (row, view->rows) {
        double value = measure ? (double)number_named(view, row, measure) : row->rank;
        // A negative rank takes a row out of the part altogether.
        table.rows_cut += value < least && value >= 0;
        if (value < least)
            continue;
        table_add_row(&table, value);
        copy_cells(&table, view, row, 0);
    }
    table_sort_by_rank(&table);
    table.rows_cut += view->rows_cut;
    table_cut(&table, rows);
    print_part(summary, title, &table);
}

// For the parts that come from tallies.
static const char *tally_title(struct buffer *out, const struct summary *summary, const char *title)
{
    out->count = 0;
    buffer_print(out, "%s%s", title,
                 !profile_cuts_tallies(summary->profile)    ? ""
                 : summary->profile->settings->thread.count ? ", of all threads and the whole run"
                                                            : ", of the whole run");
    return buffer_text(out);
}

static void print_latest_rank(const struct summary *summary, const struct mpi_analysis *mpi)
{
    double wall_ns = 0, wait_ns = 0;
    const struct mpi_rank *latest = mpi->ranks.items;
    VEC_EACH (rank, mpi->ranks) {
        wall_ns += (double)profile_track_ns(rank->part, rank->track);
        wait_ns += (double)mpi_wait_ns(&rank->figures);
        latest = rank->caused_ns > latest->caused_ns ? rank : latest;
    }
    if (mpi->has_causes && wait_ns > NOTABLE_SHARE * wall_ns && latest->caused_ns)
        fprintf(summary->out,
                "The ranks spent %.0f%% of their time waiting for each other, %.0f%% of that for "
                "rank %" PRIu64 ".\n",
                100 * wait_ns / wall_ns, 100 * (double)latest->caused_ns / wait_ns,
                latest->track->rank);
}

// PyTorch's collectives and OpenSHMEM's calls are recorded in the form of MPI's.
static const char *communication_name(const struct profile *profile, const struct mpi_analysis *mpi)
{
    bool has_mpi = !mpi->rows.count, has_shmem = false;
    VEC_EACH (row, mpi->rows) {
        const struct known_function *function = &profile->functions.items[row->function];
        if (text_equal(function->source, SOURCE_SHMEM))
            has_shmem = true;
        else
            has_mpi |= !text_after(function->name, "torch.distributed.") &&
                       !text_after(function->name, "DistributedDataParallel.");
    }
    return has_shmem ? (has_mpi ? "MPI and OpenSHMEM" : "OpenSHMEM")
           : has_mpi ? "MPI"
                     : "torch.distributed";
}

static void print_mpi(const struct summary *summary)
{
    const struct mpi_analysis *mpi = profile_mpi(summary->profile);
    if (!mpi->ranks.count)
        return;
    SCOPED(table_free) struct table ranks = {0}, calls = {0};
    view_ranks(summary->profile, &ranks);
    view_mpi(summary->profile, &calls);
    bool all = ranks.rows.count <= RANK_ROWS;
    const char *columns = "rank total_ns wait_ns wait_share_pct late_rank caused_wait_ns "
                          "sent_bytes partial host ready_ns cpus";
    const char *name = communication_name(summary->profile, mpi);
    SCOPED_MEMORY char *ranks_title =
        text_format("%s%s", name,
                    all               ? " by rank"
                    : mpi->has_causes ? ": the ranks that others waited for most"
                                      : ": the ranks that spent most time in it");
    SCOPED_MEMORY char *calls_title = text_format("%s calls", name);
    print_excerpt(summary, ranks_title, &ranks,
                  all               ? NULL
                  : mpi->has_causes ? "caused_wait_ns"
                                    : "total_ns",
                  -1e18, RANK_ROWS, columns);
    print_latest_rank(summary, mpi);
    print_excerpt(summary, calls_title, &calls, "total_ns",
                  NOTABLE_SHARE * (double)summary->wall_ns, OTHER_ROWS,
                  "rank total_ns wait_ns late_rank calls sent_bytes partial name");
}

static void print_ucx(const struct summary *summary, double notable_ns)
{
    SCOPED(table_free) struct table calls = {0}, peers = {0};
    SCOPED_BUFFER(title);
    view_ucx(summary->profile, &calls);
    view_peers(summary->profile, &peers);
    VEC_EACH (row, calls.rows)
        if (row->rank < notable_ns && !number_named(&calls, row, "sent_bytes") &&
            !number_named(&calls, row, "received_bytes"))
            row->rank = 0;
    VEC_EACH (row, peers.rows)
        row->rank = cell_named(&peers, row, "peer")->type ? row->rank : -1;
    print_excerpt(summary, tally_title(&title, summary, "UCX calls"), &calls, NULL, 1, RANK_ROWS,
                  "total_ns wait_ns calls sent_bytes received_bytes name");
    print_excerpt(summary, tally_title(&title, summary, "UCX peers"), &peers, NULL, 1, OTHER_ROWS,
                  "sent_bytes received_bytes calls process peer");
}

static void print_efficiency(const struct summary *summary)
{
    SCOPED(table_free) struct table table = {0};
    view_efficiency(summary->profile, &table);
    size_t kept = 0;
    VEC_EACH (row, table.rows)
        if (cell_named(&table, row, "value")->type)
            table.rows.items[kept++] = *row;
    table.rows.count = kept;
    print_part(summary, "Parallel efficiency, from 0 to 1 (--view efficiency)", &table);
}

static void print_metrics(const struct summary *summary)
{
    SCOPED(table_free) struct table metrics = {0};
    if (!profile_fact(summary->profile, FACT_METERED))
        return;
    view_metrics(summary->profile, &metrics);
    VEC_EACH (row, metrics.rows)
        row->rank = text_equal(cell_named(&metrics, row, "name")->text, WHOLE_ROW_NAME) ? 0 : -1;
    print_excerpt(summary, "Counters and metrics (--view metrics)", &metrics, NULL, 0, SIZE_MAX,
                  "total metric");
}

// Of I/O that went past libc only the bytes are known. Cached files move about one in a nanosecond.
// Such a row says nothing by itself, so this returns whether any other is notable.
static bool rank_untimed_rows(struct table *table, double notable_ns)
{
    bool any_timed = false;
    VEC_EACH (row, table->rows) {
        if (cell_named(table, row, "total_ns")->type == VALUE_NONE)
            row->rank = (double)(number_named(table, row, "read_bytes") +
                                 number_named(table, row, "written_bytes"));
        else
            any_timed |= row->rank >= notable_ns;
    }
    return any_timed;
}

// Many small files count by their folder.
static void print_files(const struct summary *summary, double notable_ns)
{
    struct settings settings = *summary->profile->settings;
    struct profile profile = *summary->profile;
    settings.top = OTHER_ROWS;
    profile.settings = &settings;
    SCOPED(table_free) struct table files = {0}, folders = {0};
    view_files(&profile, &files);
    view_folders(&profile, &folders);
    bool any_file = rank_untimed_rows(&files, notable_ns),
         any_folder = rank_untimed_rows(&folders, notable_ns);
    SCOPED_BUFFER(title);
    bool by_folder = false;
    VEC_EACH (row, folders.rows)
        by_folder |= number_named(&folders, row, "files") > OTHER_ROWS && row->rank >= notable_ns;
    if (!(by_folder ? any_folder : any_file))
        return;
    print_excerpt(
        summary, tally_title(&title, summary, by_folder ? "I/O by folder" : "I/O by file"),
        by_folder ? &folders : &files, NULL, notable_ns, OTHER_ROWS,
        by_folder
            ? "total_ns files opens reads read_bytes writes written_bytes metadata_pct times_read "
              "path"
            : "total_ns opens reads read_bytes writes written_bytes metadata_pct times_read path");
}

static int least_busy_first(const void *left, const void *right)
{
    const struct device_use *a = left, *b = right;
    return a->busy_ns != b->busy_ns ? ORDER_OF(a->busy_ns, b->busy_ns)
                                    : strverscmp(a->name, b->name);
}

static void print_device(const struct summary *summary, const struct device_use *device)
{
    bool was_idle = 100 * (device->active_ns - device->busy_ns) >= device->active_ns;
    const struct idle_cause *cause = was_idle && device->causes.count ? device->causes.items : NULL;
    SCOPED_MEMORY char *line =
        !device->active_ns
            ? text_format("%s had no work.", device->name)
            : text_format("%s was busy for %.0f%% of %s%s%s.", device->name,
                          100 * (double)device->busy_ns / (double)device->active_ns,
                          format_ns((double)device->active_ns).text,
                          cause ? ", and idle mostly during " : "",
                          cause ? summary->profile->functions.items[cause->function].name : "");
    print_line(summary->out, line);
}

// Of many, those that were least busy, and the busiest.
static void print_devices(const struct summary *summary)
{
    device_use_vec devices = {0};
    VEC_EACH (device, *profile_devices(summary->profile))
        VEC_PUSH(devices, *device);
    VEC_SORT(devices, least_busy_first);
    for (size_t i = 0; i < devices.count; i++)
        if (i + 1 < RANK_ROWS || i + 1 == devices.count)
            print_device(summary, &devices.items[i]);
        else if (i + 1 == RANK_ROWS)
            fprintf(summary->out, "(%zu more between these: --view gpu)\n",
                    devices.count - RANK_ROWS);
    VEC_FREE(devices);
}

static void shorten_kernel_names(struct table *work)
{
    VEC_EACH (row, work->rows) {
        struct cell *cell =
            &work->cells.items[row->first_cell + (size_t)table_column(work, "name")];
        SCOPED_MEMORY char *brief = kernel_name_in_brief(cell->text);
        cell->text = strings_text(&work->texts, strings_add(&work->texts, brief));
    }
}

static void print_gpu(const struct summary *summary)
{
    SCOPED_BUFFER(title);
    SCOPED(table_free) struct table work = {0}, memory = {0}, migrations = {0};
    view_work_of_all_devices(summary->profile, &work);
    shorten_kernel_names(&work);
    print_excerpt(summary, summary->profile->settings->thread.count ? "GPU, of all threads" : "GPU",
                  &work, NULL, 0, RANK_ROWS, "total_ns calls mean_ns bytes_per_s kind name");
    print_devices(summary);
    view_gpu_memory(summary->profile, &memory);
    print_excerpt(summary, tally_title(&title, summary, "GPU memory"), &memory, NULL,
                  NOTABLE_DEVICE_BYTES, OTHER_ROWS, "peak_bytes allocations kind device site");
    view_migrations(summary->profile, &migrations);
    print_excerpt(
        summary, tally_title(&title, summary, "Unified memory"), &migrations, NULL, 0, OTHER_ROWS,
        "total_ns to_device_bytes to_host_bytes peer_bytes device_faults host_faults site");
}

void summary_print_sources(const struct summary *summary)
{
    double notable_ns = NOTABLE_SHARE * (double)profile_tallied_wall_ns(summary->profile);
    SCOPED_BUFFER(title);
    SCOPED(table_free) struct table regions = {0}, locks = {0}, heap = {0};
    print_files(summary, notable_ns);
    print_mpi(summary);
    print_ucx(summary, notable_ns);
    print_gpu(summary);
    summary_print_nccl(summary);
    view_openmp(summary->profile, &regions);
    print_excerpt(summary, tally_title(&title, summary, "OpenMP regions"), &regions, "total_ns",
                  notable_ns, OTHER_ROWS,
                  "total_ns calls threads wait_share_pct imbalance_ns name caller");
    print_efficiency(summary);
    view_locks(summary->profile, &locks);
    // The other kinds are under "Waiting".
    VEC_EACH (row, locks.rows)
        row->rank = cell_named(&locks, row, "holder")->type
                        ? (double)number_named(&locks, row, "wait_ns")
                        : -1;
    print_excerpt(summary, tally_title(&title, summary, "Contended locks"), &locks, NULL,
                  notable_ns, OTHER_ROWS, "wait_ns waits lock site holder");
    view_heap(summary->profile, &heap);
    bool is_estimated = false;
    VEC_EACH (row, heap.rows)
        is_estimated |= number_named(&heap, row, "estimated");
    const char *heap_title = is_estimated ? "Heap, estimated from samples" : "Heap";
    print_excerpt(summary, tally_title(&title, summary, heap_title), &heap, NULL, 1, OTHER_ROWS,
                  "allocated_bytes allocations peak_bytes site");
    print_metrics(summary);
}
