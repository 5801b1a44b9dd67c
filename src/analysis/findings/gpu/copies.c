#include "analysis/findings/gpu/copies.h"

#include <inttypes.h>

#include "analysis/gpu/launches.h"
#include "base/units.h"

// Pinning a buffer takes about as long as copying it, and a first upload has nothing to overlap.
#define LEAST_COPIES 10
// A smaller copy's time is latency, which pinning does not change.
#define LEAST_PAGEABLE_BYTES (256 * KIB)
// Where the run has no pinned copy to compare with: twice as fast, up to the rate of PCIe 4.
#define PINNED_SPEEDUP 2
#define PINNED_BYTES_PER_NS 25.0

struct copies {
    uint64_t count, bytes, ns;
};

struct copy_scan {
    const struct evidence *evidence;
    unsigned flag;
    struct map all_ns, flagged_ns; // by the graph's track and the catalog's function
    struct copies flagged, pinned;
    struct user_place place; // of the stack with most time
    uint64_t most_ns;
};

static void copy_scan_free(struct copy_scan *scan)
{
    map_free(&scan->all_ns);
    map_free(&scan->flagged_ns);
}

static void copies_add(struct copies *copies, const struct work_total *work)
{
    copies->count += work->durations.count;
    copies->bytes += work->bytes;
    copies->ns += work->durations.sum_ns;
}

static double bytes_per_ns(const struct copies *copies)
{
    return (double)copies->bytes / (double)MAX(copies->ns, 1);
}

static void take_launch(void *context, const struct launched_work *launch)
{
    struct copy_scan *scan = context;
    const struct work_total *work = launch->work;
    const struct work *all = &scan->evidence->work;
    if (work->kind != OPERATION_COPY)
        return;
    uint64_t key = key_pair(
        all->graph->first_tracks.items[launch->part - all->profile->parts.items] + work->track,
        work->function);
    bool is_large = work->bytes / work->durations.count >= LEAST_PAGEABLE_BYTES;
    times_add(&scan->all_ns, key, (double)work->durations.sum_ns);
    if (is_large && work->flags & OPERATION_PINNED)
        copies_add(&scan->pinned, work);
    if (!(work->flags & scan->flag) || work->durations.count < LEAST_COPIES ||
        (scan->flag == OPERATION_PAGEABLE && !is_large))
        return;
    times_add(&scan->flagged_ns, key, (double)work->durations.sum_ns);
    copies_add(&scan->flagged, work);
    if (work->durations.sum_ns > scan->most_ns) {
        scan->most_ns = work->durations.sum_ns;
        scan->place = launch->place;
    }
}

// For each row of work, the open time of the copies that have the flag. The caller frees them.
static double *weigh(struct copy_scan *scan, double *sum_ns)
{
    const struct work *work = &scan->evidence->work;
    profile_each_launch(work->profile, take_launch, scan);
    double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows) {
        uint64_t key = key_pair(row->track, row->function);
        if (row->class == CLASS_DEVICE && map_get(&scan->flagged_ns, key))
            *sum_ns += weights[row - work->rows.items] = row->open_ns *
                                                         (double)map_get(&scan->flagged_ns, key) /
                                                         (double)map_get(&scan->all_ns, key);
    }
    return weights;
}

// Gives its cost.
static uint64_t report(struct evidence *evidence, const struct copy_scan *scan,
                       struct finding finding, const double *weights)
{
    finding.subject = text_copy(evidence_name(evidence, scan->place.function));
    evidence_report_at(evidence, finding, &(struct culprit){.place = scan->place}, weights);
    return finding.cost_ns;
}

uint64_t check_pageable_copies(struct evidence *evidence)
{
    SCOPED(copy_scan_free)
    struct copy_scan scan = {.evidence = evidence, .flag = OPERATION_PAGEABLE};
    double path_ns = 0;
    SCOPED_MEMORY double *weights = weigh(&scan, &path_ns);
    if (!scan.flagged.count)
        return 0;
    double rate = bytes_per_ns(&scan.flagged),
           pinned_rate = scan.pinned.count ? bytes_per_ns(&scan.pinned)
                                           : MIN(PINNED_SPEEDUP * rate, PINNED_BYTES_PER_NS),
           cost_ns = path_ns * (1 - rate / pinned_rate);
    if (!evidence_is_notable(evidence, cost_ns))
        return 0;
    return report(
        evidence, &scan,
        (struct finding){
            .kind = FINDING_PAGEABLE_COPY,
            .message = text_format(
                "%" PRIu64 " copies, mostly by %s, moved %s of pageable memory at %s/s. "
                "Pinned memory %s %s/s.",
                scan.flagged.count, evidence_name(evidence, scan.place.function),
                format_bytes((double)scan.flagged.bytes).text, format_bytes(rate * NS_PER_S).text,
                scan.pinned.count ? "moved at" : "may reach",
                format_bytes(pinned_rate * NS_PER_S).text),
            .advice = "Allocate these buffers once as pinned memory: cudaMallocHost, "
                      "hipHostMalloc, or pin_memory=True in PyTorch.",
            .cost_ns = whole_ns(cost_ns)},
        weights);
}

void check_synchronous_copies(struct evidence *evidence)
{
    SCOPED(copy_scan_free) struct copy_scan scan = {.evidence = evidence, .flag = OPERATION_BLOCKS};
    double path_ns = 0, kernels_ns = 0;
    SCOPED_MEMORY double *weights = weigh(&scan, &path_ns);
    VEC_EACH (row, evidence->work.rows)
        if (row->class == CLASS_DEVICE &&
            !map_get(&scan.all_ns, key_pair(row->track, row->function)))
            kernels_ns += row->path_ns;
    double cost_ns = MIN(path_ns, kernels_ns);
    if (!evidence_is_notable(evidence, cost_ns))
        return;
    report(
        evidence, &scan,
        (struct finding){
            .kind = FINDING_SYNCHRONOUS_COPY,
            .message = text_format("%" PRIu64 " synchronous copies, mostly by %s, took %s in "
                                   "which their threads could launch nothing.",
                                   scan.flagged.count, evidence_name(evidence, scan.place.function),
                                   format_ns((double)scan.flagged.ns).text),
            .advice = "Copy asynchronously, from pinned memory and on a stream of its own, while "
                      "kernels work on other data.",
            .cost_ns = whole_ns(cost_ns)},
        weights);
}
