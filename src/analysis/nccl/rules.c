// Devices that compute nothing while they are in NCCL: for a late rank, or while data moves.
#include "analysis/findings/rules.h"

#include <inttypes.h>

#include "analysis/nccl/analysis.h"
#include "analysis/path/what_if.h"
#include "bare/text.h"
#include "base/units.h"

// A device that has caused this share of the waiting is the late one.
#define LEAST_SHARE_OF_LATE_RANK 0.7
// The last bucket of a backward pass can never be hidden, so this much is left at best.
#define LEAST_EXPOSED_PERCENT 25
// Below this size, a collective's time is mostly latency.
#define LARGE_BYTES (1 * MIB)

static uint32_t process_of(const struct work *work, const struct nccl_device *device)
{
    return work->graph->first_tracks.items[device->part - work->profile->parts.items] +
           device->process_track;
}

static bool is_work_of(const struct work *work, const struct work_row *row,
                       const struct nccl_device *device)
{
    const struct graph_track *track = work_track(work, row->track);
    return track->process == process_of(work, device) &&
           (track->item->kind != TRACK_QUEUE ||
            text_equal(catalog_text(track->part->catalog, track->item->command), device->name));
}

// For each row of the processes that communicate: its open time on the path, less its part in the
// mean of a rank. The caller frees them.
static double *excess_of_rows(const struct work *work, const struct nccl_analysis *nccl)
{
    SCOPED_MEMORY bool *communicates = NEW_ARRAY(bool, work->graph->tracks.count);
    VEC_EACH (device, nccl->devices)
        communicates[process_of(work, device)] |= device->figures.kernels > 0;
    double *excess_ns = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && communicates[work_track(work, row->track)->process])
            excess_ns[row - work->rows.items] =
                row->open_ns - row->all_ns / (double)nccl->chosen_devices;
    return excess_ns;
}

// A function that runs beside the path, as the host does beside its device, takes nothing off.
static double sum_of_excess(const struct work *work, const double *excess_ns)
{
    SCOPED_MEMORY double *by_function = NEW_ARRAY(double, work->profile->functions.count);
    VEC_EACH (row, work->rows)
        by_function[row->place.function] += excess_ns[row - work->rows.items];
    double ns = 0;
    for (size_t i = 0; i < work->profile->functions.count; i++)
        ns += MAX(by_function[i], 0);
    return ns;
}

static struct finding describe_late(const struct work *work, const struct nccl_analysis *nccl,
                                    const struct nccl_device *late, const struct culprit *culprit)
{
    double others = (double)nccl->chosen_devices - 1, own_ns = 0, others_ns = 0;
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && culprit_has_row(work, culprit, row))
            *(is_work_of(work, row, late) ? &own_ns : &others_ns) += row->all_ns;
    SCOPED_MEMORY char *place = culprit_text(work, culprit);
    SCOPED_MEMORY char *rest = others_ns > 0
                                   ? text_format("and they %s", format_ns(others_ns / others).text)
                                   : text_copy("which no other rank runs");
    char *subject = nccl_device_text(nccl, late);
    double waited_ns = (double)(nccl->figures.exposed_wait_ns - late->figures.exposed_wait_ns);
    return (struct finding){
        .kind = FINDING_LATE_RANK,
        .subject = subject,
        .message = text_format("R%s is late: the other devices each waited %s in NCCL, with "
                               "nothing to compute. It spent %s in %s, %s.",
                               subject + 1, format_ns(waited_ns / others).text,
                               format_ns(own_ns).text, place, rest),
        .advice = work_track(work, culprit->track)->item->kind == TRACK_QUEUE
                      ? "Give that rank less of the work. If its kernels have the same work, look "
                        "at its device's clock and temperature in --view counters."
                      : "Share that work among all ranks, or do it while the device is busy."};
}

static void check_lateness(struct evidence *evidence, const struct nccl_analysis *nccl)
{
    const struct work *work = &evidence->work;
    double waited_ns = (double)nccl->figures.exposed_wait_ns / (double)nccl->chosen_devices;
    if (nccl->chosen_devices < 2 || !evidence_is_notable(evidence, waited_ns))
        return;
    SCOPED_MEMORY double *excess_ns = excess_of_rows(work, nccl);
    // The path cannot follow a wait that the end of a stretch cuts, so that time may be excess too.
    uint64_t lost_ns =
        stretches_coverage(&work->graph->stretches) < 1 ? work->path->unexplained_ns : 0;
    double cost_ns = MIN(waited_ns, sum_of_excess(work, excess_ns) + (double)lost_ns);
    if (!evidence_is_notable(evidence, cost_ns))
        return;
    struct culprit culprit = culprit_find(work, excess_ns);
    // Delay is passed on from one communicator to the next, so the path tells where it began.
    SCOPED_MEMORY double *path_ns = NEW_ARRAY(double, work->rows.count);
    double all_ns = 0, late_ns = 0;
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && culprit_has_row(work, &culprit, row))
            all_ns += path_ns[row - work->rows.items] = row->path_ns;
    const struct work_row heaviest = {.track = heaviest_track(work, path_ns)};
    const struct nccl_device *late = NULL;
    VEC_EACH (device, nccl->devices)
        if (heaviest.track && is_work_of(work, &heaviest, device) &&
            (!late || device->caused_wait_ns > late->caused_wait_ns))
            late = device;
    VEC_EACH (row, work->rows)
        late_ns += late && is_work_of(work, row, late) ? path_ns[row - work->rows.items] : 0;
    SCOPED_MEMORY char *place = culprit_text(work, &culprit);
    struct finding finding =
        late && late_ns >= LEAST_SHARE_OF_LATE_RANK * all_ns
            ? describe_late(work, nccl, late, &culprit)
            : (struct finding){
                  .kind = FINDING_RANK_IMBALANCE,
                  .subject = text_copy(evidence_name(evidence, culprit.place.function)),
                  .message = text_format(
                      "The devices each waited %s in NCCL for whichever rank was late, and that "
                      "changes during the run. The late one spent %s in %s.",
                      format_ns(waited_ns).text, format_ns(all_ns).text, place),
                  .advice = "Give all ranks the same work in each step, such as batches of one "
                            "length. In a pipeline, use more and smaller micro-batches."};
    finding.cost_ns = whole_ns(cost_ns);
    evidence_report_at(evidence, finding, &culprit, excess_ns);
}

static bool is_transfer(const void *graph, const struct activity *activity)
{
    return activity_is_of_nccl(graph, activity);
}

struct exposed_call {
    const char *name;
    struct nccl_figures figures;
};

static uint64_t exposed_transfer_ns(const struct nccl_figures *figures)
{
    return excess(figures->exposed_ns, figures->exposed_wait_ns);
}

static struct exposed_call most_exposed_call(const struct profile *profile,
                                             const struct nccl_analysis *nccl)
{
    VEC(struct exposed_call) calls = {0};
    SCOPED(map_free) struct map index = {0};
    for (size_t i = 0; i < nccl->kernels.count; i++) {
        const char *name = nccl_kernel_name(profile, &nccl->kernels.items[i]);
        uint64_t key = hash_bytes(name, strlen(name));
        if (!map_get(&index, key)) {
            VEC_PUSH(calls, {.name = name});
            map_put(&index, key, calls.count);
        }
        nccl_figures_add(&calls.items[map_get(&index, key) - 1].figures, nccl, i);
    }
    struct exposed_call most = {.name = ""};
    VEC_EACH (call, calls)
        if (exposed_transfer_ns(&call->figures) > exposed_transfer_ns(&most.figures))
            most = *call;
    VEC_FREE(calls);
    return most;
}

static struct finding describe_exposure(const struct profile *profile,
                                        const struct nccl_analysis *nccl)
{
    const struct nccl_figures *all = &nccl->figures;
    struct exposed_call call = most_exposed_call(profile, nccl);
    const struct nccl_flow *flow = nccl_figures_flow(&call.figures);
    double devices = (double)nccl->chosen_devices, spare_ns = 0,
           each_bytes = (double)call.figures.bytes / (double)MAX(call.figures.kernels, 1);
    VEC_EACH (device, nccl->devices)
        if (device->figures.kernels)
            spare_ns += (double)excess(
                device->computing_ns, excess(device->figures.total_ns, device->figures.exposed_ns));
    SCOPED_BUFFER(message);
    buffer_print(&message,
                 "%s, each device spent %s in NCCL, and computed nothing during %s of that. Most "
                 "of it is in %s",
                 2 * all->unmatched > all->kernels ? "With any waits for late ranks"
                                                   : "Apart from waiting for late ranks",
                 format_ns((double)(all->total_ns - all->wait_ns) / devices).text,
                 format_ns((double)exposed_transfer_ns(all) / devices).text, call.name);
    if (flow->ns > 0)
        buffer_print(&message, ", with %s each at a bus bandwidth of %s/s",
                     format_bytes(each_bytes).text,
                     format_bytes(flow->bus_bytes / flow->ns * NS_PER_S).text);
    return (struct finding){
        .kind = FINDING_EXPOSED_COMMUNICATION,
        .subject = text_copy(call.name),
        .message = text_format("%s.", buffer_text(&message)),
        .advice = call.figures.bytes && each_bytes < LARGE_BYTES
                      ? "Combine small collectives and messages into fewer, in one buffer or one "
                        "group."
                  : spare_ns < (double)exposed_transfer_ns(all)
                      ? "There is too little computation to hide it all. Send less or less often, "
                        "as with a smaller data type or gradient accumulation, and compare the "
                        "bus bandwidth with that of the links."
                      : "Communicate on a stream of its own, begin as soon as each part is ready, "
                        "and wait only where the result is needed."};
}

// The replay knows what else would then hold the run up. It cannot gain what was hidden already.
static void check_exposure(struct evidence *evidence, const struct nccl_analysis *nccl)
{
    const struct work *work = &evidence->work;
    uint64_t exposed_ns = 0;
    VEC_EACH (device, nccl->devices)
        exposed_ns = MAX(exposed_ns, exposed_transfer_ns(&device->figures));
    if (!evidence_is_notable(evidence, (double)exposed_ns) ||
        100 * (double)exposed_transfer_ns(&nccl->figures) <
            LEAST_EXPOSED_PERCENT * (double)(nccl->figures.total_ns - nccl->figures.wait_ns))
        return;
    uint64_t gain_ns = what_if_gain_ns(
        work->graph,
        &(struct what_if){.chooses = is_transfer, .saving = 1, .context = work->graph});
    if (!evidence_is_notable(evidence, (double)gain_ns))
        return;
    SCOPED_MEMORY double *weights = evidence_open_time(evidence, CLASS_NCCL);
    struct culprit culprit = culprit_find(work, weights);
    struct finding finding = describe_exposure(evidence->profile, nccl);
    finding.cost_ns = MIN(gain_ns, exposed_ns);
    evidence_report_at(evidence, finding, &culprit, weights);
}

void rule_nccl(struct evidence *evidence)
{
    const struct nccl_analysis *nccl = profile_nccl(evidence->profile);
    if (!nccl->chosen_devices || !evidence->work.path)
        return;
    check_lateness(evidence, nccl);
    check_exposure(evidence, nccl);
}
