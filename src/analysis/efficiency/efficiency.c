// The POP metrics, in their multiplicative form: each is the product of those indented below it.
#include <math.h>

#include "analysis/efficiency/useful_time.h"
#include "analysis/nccl/analysis.h"
#include "analysis/path/what_if.h"
#include "analysis/views/views.h"
#include "analysis/waits/devices.h"
#include "analysis/waits/mpi.h"

// An unknown figure is NAN, and so is all that is made from it.
static void put_ratio(struct table *table, unsigned indent, const char *name, double part,
                      double whole, const char *lost_to)
{
    table_add_row(table, -(double)table->rows.count)->indent = indent;
    table_put_text(table, name);
    if (isnan(part) || !(whole > 0))
        table_put_cell(table, (struct cell){0});
    else
        table_put_real(table, MIN(MAX(part / whole, 0), 1), VALUE_NONE);
    table_put_text(table, lost_to);
}

struct overhead_search {
    const struct wait_graph *graph;
    id_vec *functions;
};

// Time in MPI that is no wait, and the wake-ups of OpenMP's threads.
static bool is_overhead(const void *context, const struct activity *activity)
{
    const struct overhead_search *search = context;
    enum wait_kind kind = activity->wait_kind;
    bool is = activity->kind == WORK_TRANSFER &&
              (kind == WAIT_MPI || kind == WAIT_COLLECTIVE || kind == WAIT_OMP_BARRIER ||
               kind == WAIT_OMP_IDLE || kind == WAIT_OMP_TASK || kind == WAIT_OMP_LOCK);
    activity_functions(search->graph, activity, search->functions);
    VEC_EACH (id, *search->functions) {
        const struct known_function *function = &search->graph->profile->functions.items[*id];
        if (function_is_mpi(function))
            return !function_bounds_job(function);
    }
    return is;
}

// How long the run would take on a network without latency and of unlimited bandwidth.
static double ideal_ns(const struct profile *profile, const struct parallel_run *run,
                       double least_ns)
{
    if (profile_fact(profile, FACT_SUMMARY_ONLY) || excerpt_is_empty(profile_excerpt(profile)) ||
        (run->has_mpi && !profile_mpi(profile)->has_causes))
        return NAN;
    id_vec functions = {0};
    struct overhead_search search = {.graph = profile_graph(profile), .functions = &functions};
    uint64_t gain_ns = what_if_gain_ns(
        search.graph, &(struct what_if){.chooses = is_overhead, .saving = 1, .context = &search});
    VEC_FREE(functions);
    return MAX(run->length_ns - (double)gain_ns, least_ns);
}

struct sums {
    double threads, useful_ns, most_useful_ns;
    double outside_mpi_ns, most_outside_mpi_ns;
    double offered_ns; // the threads' time while their rank is outside MPI
    double serial_ns, team_ns, levelled_ns;
};

static struct sums sum_processes(const struct parallel_run *run)
{
    struct sums sums = {0};
    VEC_EACH (process, run->processes) {
        sums.threads += process->threads;
        sums.useful_ns += process->all_ns;
        sums.most_useful_ns = MAX(sums.most_useful_ns, process->most_ns);
        sums.outside_mpi_ns += process->outside_mpi_ns;
        sums.most_outside_mpi_ns = MAX(sums.most_outside_mpi_ns, process->outside_mpi_ns);
        sums.offered_ns += process->threads * process->outside_mpi_ns;
        sums.serial_ns += process->serial_ns;
        sums.team_ns += process->team_ns;
        sums.levelled_ns += process->levelled_ns;
    }
    if (run->lacks_openmp)
        sums.useful_ns = sums.most_useful_ns = sums.serial_ns = NAN;
    return sums;
}

static void put_overall(struct table *table, const struct profile *profile,
                        const struct parallel_run *run, const struct sums *sums)
{
    double mean_ns = sums->useful_ns / sums->threads, most_ns = sums->most_useful_ns,
           best_ns = run->lacks_openmp ? NAN : ideal_ns(profile, run, most_ns);
    put_ratio(table, 0, "parallel_efficiency", mean_ns, run->length_ns, "all but useful work");
    put_ratio(table, 1, "load_balance", mean_ns, most_ns, "unequal totals of work");
    put_ratio(table, 1, "communication_efficiency", most_ns, run->length_ns,
              "the busiest thread's waits and transfers");
    put_ratio(table, 2, "serialization_efficiency", most_ns, best_ns, "taking turns to wait");
    put_ratio(table, 2, "transfer_efficiency", best_ns, run->length_ns,
              "moving data, and waking up");
}

static void put_mpi(struct table *table, const struct parallel_run *run, const struct sums *sums)
{
    double mean_ns = sums->outside_mpi_ns / (double)run->processes.count;
    put_ratio(table, 0, "mpi_parallel_efficiency", mean_ns, run->length_ns, "time in MPI");
    put_ratio(table, 1, "mpi_load_balance", mean_ns, sums->most_outside_mpi_ns, "unequal ranks");
    put_ratio(table, 1, "mpi_communication_efficiency", sums->most_outside_mpi_ns, run->length_ns,
              "the busiest rank's time in MPI");
}

static void put_openmp(struct table *table, const struct sums *sums)
{
    double occupied_ns = sums->serial_ns + sums->team_ns,
           levelled_ns = sums->serial_ns + sums->levelled_ns;
    put_ratio(table, 0, "openmp_parallel_efficiency", sums->useful_ns, sums->offered_ns,
              "threads that do not work");
    put_ratio(table, 1, "openmp_serial_efficiency", occupied_ns, sums->offered_ns,
              "code outside parallel regions");
    put_ratio(table, 1, "openmp_load_balance", sums->useful_ns, levelled_ns,
              "unequal threads in a region");
    put_ratio(table, 1, "openmp_scheduling_efficiency", levelled_ns, occupied_ns,
              "barriers, locks and the runtime");
}

// For the label of each device that uses NCCL: 1 + its time in other kernels.
static struct map computing_beside_nccl(const struct profile *profile)
{
    struct map computing_ns = {0};
    VEC_EACH (device, profile_nccl(profile)->devices) {
        SCOPED_MEMORY char *label = device_label(profile, device->part, device->name);
        uint64_t key = hash_bytes(label, strlen(label));
        if (device->figures.kernels)
            map_put(&computing_ns, key, MAX(map_get(&computing_ns, key), 1) + device->computing_ns);
    }
    return computing_ns;
}

// NCCL's kernels spin for late ranks, and would make all devices look equally loaded.
static void put_devices(struct table *table, const struct profile *profile, double length_ns)
{
    const device_use_vec *devices = profile_devices(profile);
    SCOPED(map_free) struct map computing_ns = computing_beside_nccl(profile);
    double sum_ns = 0, most_ns = 0, most_busy_ns = 0;
    VEC_EACH (device, *devices) {
        uint64_t known = map_get(&computing_ns, hash_bytes(device->name, strlen(device->name)));
        // Kernels on several queues may overlap.
        double ns = (double)MIN(known ? known - 1 : device->ns[OPERATION_KERNEL], device->busy_ns);
        sum_ns += ns;
        most_ns = MAX(most_ns, ns);
        most_busy_ns = MAX(most_busy_ns, (double)device->busy_ns);
    }
    double mean_ns = sum_ns / (double)devices->count;
    put_ratio(table, 0, "gpu_parallel_efficiency", mean_ns, length_ns, "all but kernels");
    put_ratio(table, 1, "gpu_load_balance", mean_ns, most_ns, "unequal devices");
    put_ratio(table, 1, "gpu_communication_efficiency", most_ns, most_busy_ns,
              computing_ns.count ? "copies and NCCL" : "copies");
    put_ratio(table, 1, "gpu_orchestration_efficiency", most_busy_ns, length_ns, "idle devices");
}

void view_efficiency(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"value", VALUE_REAL, COLUMN_ALWAYS},
                  {"lost_to", VALUE_TEXT});
    SCOPED(parallel_run_free) struct parallel_run run;
    parallel_run_measure(&run, profile);
    struct sums sums = sum_processes(&run);
    if (run.processes.count)
        put_overall(table, profile, &run, &sums);
    if (run.has_mpi && run.has_openmp)
        put_mpi(table, &run, &sums);
    if (run.has_openmp)
        put_openmp(table, &sums);
    const device_use_vec *devices = profile_devices(profile);
    if (devices->count)
        put_devices(table, profile, run.has_mpi ? run.length_ns : (double)profile_wall_ns(profile));
}
