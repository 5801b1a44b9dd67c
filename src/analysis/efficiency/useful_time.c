#include "analysis/efficiency/useful_time.h"

#include "analysis/summaries/window.h"

// Times are on the capture's clock.
struct process_sums {
    const struct profile_part *part;
    uint32_t track;
    bool calls_mpi;
    uint64_t start_ns, end_ns;
    uint64_t untimed_ns; // in MPI_Init and MPI_Finalize, if stored totals do not say when that was
    uint64_t mpi_ns, most_mpi_ns, unsliced_mpi_ns; // of all threads, and of one
    double region_ns, team_ns, levelled_ns;
    VEC(double) work_ns; // in regions, by a thread's number in its team
};

typedef VEC(struct process_sums) process_sums_vec;

struct region_sums {
    const struct tally_item *first; // of thread 0, which has the region's own figures
    uint64_t most_work_ns;
};

static bool begins_job(const struct known_function *function)
{
    return call_begins_job(function->name) ||
           text_equal(function->name, "torch.distributed.init_process_group");
}

bool function_bounds_job(const struct known_function *function)
{
    return function_is_mpi(function) && (begins_job(function) || call_ends_job(function->name));
}

static const struct known_function *function_of(const struct profile *profile,
                                                const struct profile_part *part, uint64_t id)
{
    return &profile->functions.items[part->functions[id]];
}

static void take_bound(struct process_sums *process, const struct node_total *node, bool begins)
{
    if (!node->first.ns)
        process->untimed_ns += node->total_ns;
    else if (begins)
        process->start_ns = MAX(node->first.ns, process->part->filter->from_ns) + node->total_ns;
    else
        process->end_ns = node->first.ns;
}

// `processes` are by track.
static void sum_mpi(const struct profile *profile, const struct profile_part *part,
                    struct process_sums *processes)
{
    const struct catalog *catalog = part->catalog;
    SCOPED_MEMORY uint64_t *thread_ns = NEW_ARRAY(uint64_t, track_count(catalog));
    for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
        const struct node_total *node = part_node(part, id);
        const struct known_function *function = function_of(profile, part, node->function);
        if (!function_is_mpi(function))
            continue;
        struct process_sums *process = &processes[track_at(catalog, node->track)->parent];
        process->calls_mpi = true;
        if (function_bounds_job(function)) {
            take_bound(process, node, begins_job(function));
            continue;
        }
        process->mpi_ns += node->total_ns;
        thread_ns[node->track] += node->total_ns;
        process->most_mpi_ns = MAX(process->most_mpi_ns, thread_ns[node->track]);
    }
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->kind == TALLY_CALLS &&
            function_is_mpi(function_of(profile, part, tally->function)))
            processes[tally->track].unsliced_mpi_ns += tally->values[CALLS_TIME];
    }
}

// The share of a region that counts. One with a single thread is serial code, and a nested one is
// work of the region around it.
static double outer_share(const struct tally_item *first)
{
    const uint64_t *values = first ? first->values : NULL;
    return values && values[REGION_TIME] && values[REGION_TEAM_TIME] > values[REGION_TIME]
               ? (double)excess(values[REGION_TIME], values[REGION_NESTED_TIME]) /
                     (double)values[REGION_TIME]
               : 0;
}

static void sum_openmp(const struct profile_part *part, struct process_sums *processes)
{
    const struct catalog *catalog = part->catalog;
    SCOPED(map_free) struct map index = {0};
    VEC(struct region_sums) regions = {0};
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->kind == TALLY_REGION && !tally->number && outer_share(tally) > 0) {
            VEC_PUSH(regions, {.first = tally});
            map_put(&index, key_pair(tally->track, tally->function), regions.count);
        }
    }
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        uint64_t place = map_get(&index, key_pair(tally->track, tally->function));
        // A team has no more threads than the capture has tracks.
        if (tally->kind != TALLY_REGION || !place || tally->number >= track_count(catalog))
            continue;
        struct region_sums *region = &regions.items[place - 1];
        region->most_work_ns = MAX(region->most_work_ns, tally->values[REGION_WORK_TIME]);
        *VEC_REACH(processes[tally->track].work_ns, tally->number) +=
            outer_share(region->first) * (double)tally->values[REGION_WORK_TIME];
    }
    VEC_EACH (region, regions) {
        struct process_sums *process = &processes[region->first->track];
        double share = outer_share(region->first), ns = (double)region->first->values[REGION_TIME],
               team_ns = (double)region->first->values[REGION_TEAM_TIME];
        process->region_ns += share * ns;
        process->team_ns += share * team_ns;
        process->levelled_ns += share * team_ns * MIN((double)region->most_work_ns / ns, 1);
    }
    VEC_FREE(regions);
}

static void sum_part(const struct profile *profile, const struct profile_part *part,
                     process_sums_vec *found)
{
    uint32_t count = track_count(part->catalog);
    SCOPED_MEMORY struct process_sums *processes = NEW_ARRAY(struct process_sums, count);
    for (uint32_t id = 0; id < count; id++) {
        const struct track_item *track = track_at(part->catalog, id);
        processes[id] =
            (struct process_sums){.part = part,
                                  .track = id,
                                  .start_ns = MAX(track->start_ns, part->capture->start_ns),
                                  .end_ns = track->end_ns ? track->end_ns : part->capture->end_ns};
    }
    if (profile->has_mpi)
        sum_mpi(profile, part, processes);
    sum_openmp(part, processes);
    for (uint32_t id = 0; id < count; id++) {
        if (id && part->filter->tracks[id] &&
            (processes[id].calls_mpi || processes[id].work_ns.count))
            VEC_PUSH(*found, processes[id]);
        else
            VEC_FREE(processes[id].work_ns);
    }
}

static double recorded_ns(const struct process_sums *process, uint64_t from_ns, uint64_t to_ns)
{
    const struct profile_part *part = process->part;
    uint64_t ns =
        pauses_recorded_ns(&part->totals.pauses, part->catalog, process->track,
                           MAX(from_ns, part->filter->from_ns), MIN(to_ns, part->filter->to_ns));
    return (double)excess(ns, process->untimed_ns);
}

// Failed polls are only tallied, so a time range gets its share of them.
static double unsliced_inside_ns(const struct process_sums *process, double span_ns)
{
    const struct profile_part *part = process->part;
    uint64_t whole_ns = pauses_recorded_ns(&part->totals.pauses, part->catalog, process->track,
                                           process->start_ns, process->end_ns);
    return (double)process->unsliced_mpi_ns *
           (part_cuts_tallies(part) ? span_ns / (double)MAX(whole_ns, 1) : 1);
}

static struct useful_time useful_time_of(const struct process_sums *process, bool with_openmp)
{
    double span_ns = recorded_ns(process, process->start_ns, process->end_ns),
           ns = MAX(span_ns - (double)process->most_mpi_ns - unsliced_inside_ns(process, span_ns),
                    0);
    struct useful_time useful = {
        .outside_mpi_ns = ns, .threads = 1, .all_ns = ns, .most_ns = ns, .serial_ns = ns};
    if (!with_openmp || !process->work_ns.count)
        return useful;
    // MPI calls inside regions were counted as work there, and so make this too small instead.
    useful.serial_ns = ns - process->region_ns - (double)(process->mpi_ns - process->most_mpi_ns);
    useful.threads = (double)process->work_ns.count;
    useful.all_ns = useful.serial_ns;
    useful.most_ns = ns - process->region_ns + process->work_ns.items[0];
    VEC_EACH (work_ns, process->work_ns) {
        useful.all_ns += *work_ns;
        useful.most_ns = MAX(useful.most_ns, work_ns == process->work_ns.items ? 0 : *work_ns);
    }
    useful.team_ns = process->team_ns;
    useful.levelled_ns = process->levelled_ns;
    return useful;
}

static bool is_member(const struct parallel_run *run, const struct process_sums *process,
                      const struct process_sums *most_parallel)
{
    return run->has_mpi ? process->calls_mpi : process == most_parallel;
}

void parallel_run_measure(struct parallel_run *run, const struct profile *profile)
{
    *run = (struct parallel_run){0};
    process_sums_vec found = {0};
    VEC_EACH (part, profile->parts)
        sum_part(profile, part, &found);
    const struct process_sums *most_parallel = found.items;
    VEC_EACH (process, found) {
        run->has_mpi |= process->calls_mpi;
        most_parallel = process->region_ns > most_parallel->region_ns ? process : most_parallel;
    }
    uint64_t first_ns = UINT64_MAX, last_ns = 0;
    VEC_EACH (process, found) {
        if (!is_member(run, process, most_parallel))
            continue;
        run->has_openmp |= process->work_ns.count > 0;
        first_ns = MIN(first_ns, capture_run_ns(process->part->capture, process->start_ns));
        last_ns = MAX(last_ns, capture_run_ns(process->part->capture, process->end_ns));
    }
    run->lacks_openmp = run->has_openmp && profile_cuts_tallies(profile);
    VEC_EACH (process, found) {
        const struct capture *capture = process->part->capture;
        if (is_member(run, process, most_parallel)) {
            uint64_t before_ns = capture_run_ns(capture, process->start_ns) - first_ns,
                     after_ns = last_ns - capture_run_ns(capture, process->end_ns);
            run->length_ns =
                MAX(run->length_ns, recorded_ns(process, excess(process->start_ns, before_ns),
                                                process->end_ns + after_ns));
            VEC_PUSH(run->processes, useful_time_of(process, !run->lacks_openmp));
        }
        VEC_FREE(process->work_ns);
    }
    VEC_FREE(found);
}

void parallel_run_free(struct parallel_run *run)
{
    VEC_FREE(run->processes);
}
