#include <inttypes.h>

#include "analysis/findings/gpu/copies.h"
#include "analysis/findings/rules.h"
#include "analysis/gpu/launches.h"
#include "analysis/waits/devices.h"
#include "base/units.h"

// Even a well-fed device has some gaps between its kernels.
#define LEAST_IDLE_PERCENT 30
// Fewer launches cannot add up to a notable time.
#define LEAST_LAUNCHES 1000
// A launch takes the host about this long.
#define LAUNCH_NS (50 * NS_PER_US)
// Fewer may be the ends of a program's phases.
#define LEAST_NEEDLESS_SYNCS 10
// Of the busiest device's work. With more, it is a matter of balance among the ranks.
#define MOST_UNUSED_PERCENT 10

static void check_copies(struct evidence *evidence, const struct device_use *device)
{
    uint64_t copy_ns = device->ns[OPERATION_COPY],
             open_ns = excess(copy_ns, check_pageable_copies(evidence));
    if (open_ns < evidence->notable_ns || open_ns <= device->ns[OPERATION_KERNEL] ||
        !device->counts[OPERATION_KERNEL])
        check_synchronous_copies(evidence);
    else
        evidence_report(
            evidence,
            (struct finding){
                .kind = FINDING_COPY_BOUND,
                .subject = text_copy(device->name),
                .message = text_format("%s spent %s on %" PRIu64 " copies, and only %s on kernels.",
                                       device->name, format_ns((double)copy_ns).text,
                                       device->counts[OPERATION_COPY],
                                       format_ns((double)device->ns[OPERATION_KERNEL]).text),
                .advice = "Keep the data on the device between kernels, use pinned memory, and "
                          "overlap copies with kernels.",
                .cost_ns = open_ns});
}

// An idle device costs no more than the path spends on the host, for reasons not yet told.
static uint64_t open_host_ns(const struct evidence *evidence)
{
    double ns = (double)evidence->wall_ns;
    VEC_EACH (row, evidence->work.rows)
        ns -= row->class == CLASS_DEVICE || row->class == CLASS_NCCL ? row->path_ns
                                                                     : row->path_ns - row->open_ns;
    return whole_ns(ns);
}

// Gives the idle time that it explains.
static uint64_t check_syncs(struct evidence *evidence, const struct device_use *device)
{
    const struct sync_site *worst = NULL;
    uint64_t count = 0, ns = 0;
    VEC_EACH (site, device->needless_syncs) {
        count += site->count;
        ns += site->ns;
        worst = !worst || site->ns > worst->ns ? site : worst;
    }
    uint64_t cost_ns = MIN(ns, open_host_ns(evidence));
    if (!worst || count < LEAST_NEEDLESS_SYNCS || cost_ns < evidence->notable_ns)
        return 0;
    id_vec frames = {0};
    struct culprit culprit = {
        .place = runtime_call_place(evidence->profile, device->part, worst->stack, &frames)};
    VEC_FREE(frames);
    const char *caller = evidence_name(evidence, culprit.place.function);
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, evidence->work.rows.count);
    VEC_EACH (row, evidence->work.rows)
        if (row->class != CLASS_DEVICE && row->class != CLASS_STARTUP)
            weights[row - evidence->work.rows.items] = row->open_ns;
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_NEEDLESS_SYNC,
            .subject = text_copy(caller),
            .message =
                text_format("%s was idle for %s after %" PRIu64 " waits, mostly %s in %s, "
                            "that only led to the next kernel on the same queue.",
                            device->name, format_ns((double)ns).text, count,
                            evidence_name(evidence, device->part->functions[worst->call]), caller),
            .advice = "A queue keeps its work in order, so wait only where the host reads a "
                      "result. To time kernels, record events and read them later.",
            .cost_ns = cost_ns},
        &culprit, weights);
    return cost_ns;
}

// The longest gap may be the compiling of a kernel.
static void check_idleness(struct evidence *evidence, const struct device_use *device,
                           uint64_t explained_ns)
{
    uint64_t idle_ns = device->active_ns - device->busy_ns,
             lasting_ns = excess(idle_ns, device->longest_gap_ns),
             kernels = device->counts[OPERATION_KERNEL];
    uint64_t cost_ns = MIN(excess(idle_ns, explained_ns), open_host_ns(evidence));
    if (MIN(lasting_ns, cost_ns) < evidence->notable_ns ||
        100 * lasting_ns < LEAST_IDLE_PERCENT * device->active_ns)
        return;
    uint32_t function = device->causes.count ? device->causes.items->function : 0;
    if (kernels >= LEAST_LAUNCHES && lasting_ns / kernels < LAUNCH_NS &&
        device->ns[OPERATION_KERNEL] / kernels < LAUNCH_NS)
        evidence_report(
            evidence,
            (struct finding){
                .kind = FINDING_LAUNCH_BOUND,
                .subject = text_copy(device->name),
                .message = text_format(
                    "%s was idle for %s between %" PRIu64
                    " kernels of %s each, which %s cannot launch fast enough.",
                    device->name, format_ns((double)idle_ns).text, kernels,
                    format_ns((double)device->ns[OPERATION_KERNEL] / (double)kernels).text,
                    evidence_name(evidence, function)),
                .advice = "Fuse kernels, give each more work, or launch them as a graph.",
                .cost_ns = cost_ns,
                .function = function});
    else
        evidence_report(
            evidence,
            (struct finding){
                .kind = FINDING_IDLE_GPU,
                .subject = text_copy(device->name),
                .message = text_format("%s was idle for %s in %" PRIu64
                                       " gaps, while the host was mostly in %s.",
                                       device->name, format_ns((double)idle_ns).text, device->gaps,
                                       evidence_name(evidence, function)),
                .advice =
                    "Prepare the next work while the device runs, and wait for it less often.",
                .cost_ns = cost_ns,
                .function = function});
}

// A name goes on with an address or a UUID. Without one, devices cannot be told apart.
static bool is_same_model(const char *name, const char *other)
{
    const char *address = strrchr(name, '(');
    return address && strncmp(name, other, (size_t)(address - name) + 1) == 0;
}

static bool is_work_of(const struct evidence *evidence, const struct work_row *row,
                       const struct device_use *device)
{
    const struct graph_track *track = work_track(&evidence->work, row->track);
    if (row->class != CLASS_DEVICE || track->part != device->part)
        return false;
    SCOPED_MEMORY char *name = device_label(
        evidence->profile, track->part, catalog_text(track->part->catalog, track->item->command));
    return text_equal(name, device->name);
}

// Only those that the program has opened are known. A weaker model may be left alone on purpose.
static void check_unused(struct evidence *evidence, const device_use_vec *devices)
{
    const struct device_use *busiest = devices->items, *unused = NULL;
    VEC_EACH (device, *devices)
        busiest = device->busy_ns > busiest->busy_ns ? device : busiest;
    size_t count = 0, unused_count = 0;
    double all_ns = 0, path_ns = 0;
    VEC_EACH (device, *devices) {
        if (!is_same_model(busiest->name, device->name))
            continue;
        count++;
        all_ns += (double)device->busy_ns;
        if (100 * device->busy_ns < MOST_UNUSED_PERCENT * busiest->busy_ns) {
            unused_count++;
            unused = !unused || device->busy_ns < unused->busy_ns ? device : unused;
        }
    }
    if (!unused)
        return;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, evidence->work.rows.count);
    VEC_EACH (row, evidence->work.rows)
        if (is_work_of(evidence, row, busiest))
            path_ns += weights[row - evidence->work.rows.items] = row->open_ns;
    double cost_ns = path_ns * (1 - all_ns / (double)count / (double)busiest->busy_ns);
    if (!evidence_is_notable(evidence, cost_ns))
        return;
    SCOPED_MEMORY char *others =
        unused_count > 1
            ? text_format(" Of %zu such devices, %zu had next to no work.", count, unused_count)
            : NULL;
    SCOPED_MEMORY char *work =
        unused->busy_ns ? text_format("only %s of", format_ns((double)unused->busy_ns).text)
                        : text_copy("no");
    evidence_report_at(
        evidence,
        (struct finding){.kind = FINDING_UNUSED_GPU,
                         .subject = text_copy(unused->name),
                         .message =
                             text_format("%s had %s work, while %s had %s.%s", unused->name, work,
                                         busiest->name, format_ns((double)busiest->busy_ns).text,
                                         others ? others : ""),
                         .advice = "Check which device each rank or thread selects, and share the "
                                   "work among all of them.",
                         .cost_ns = whole_ns(cost_ns)},
        &(struct culprit){0}, weights);
}

// Devices tend to be alike, so only the idlest is reported.
void rule_gpu(struct evidence *evidence)
{
    const struct device_use *idlest = NULL;
    VEC_EACH (device, *profile_devices(evidence->profile))
        if (!idlest || excess(device->active_ns, device->ns[OPERATION_KERNEL]) >
                           excess(idlest->active_ns, idlest->ns[OPERATION_KERNEL]))
            idlest = device;
    if (!idlest)
        return;
    check_unused(evidence, profile_devices(evidence->profile));
    check_copies(evidence, idlest);
    check_idleness(evidence, idlest, check_syncs(evidence, idlest));
}
