#include <inttypes.h>

#include "analysis/devices.h"
#include "analysis/findings/findings.h"
#include "base/units.h"

#define LEAST_IDLE_PERCENT 30
#define LEAST_LAUNCHES 1000
// A launch takes the host about this long.
#define LAUNCH_NS (50 * NS_PER_US)

static void judge_copies(struct evidence *evidence, const struct device_use *device)
{
    uint64_t copy_ns = device->ns[OPERATION_COPY];
    if (copy_ns >= evidence->notable_ns && copy_ns > device->ns[OPERATION_KERNEL] &&
        device->counts[OPERATION_KERNEL])
        evidence_report(
            evidence, (struct finding){
                          "copy_bound", text_copy(device->name),
                          text_format("%s spent %s on %" PRIu64 " copies, and only %s on kernels.",
                                      device->name, format_ns((double)copy_ns).text,
                                      device->counts[OPERATION_COPY],
                                      format_ns((double)device->ns[OPERATION_KERNEL]).text),
                          "Keep the data on the device between kernels, use pinned memory, and "
                          "overlap copies with kernels.",
                          copy_ns});
}

// The longest gap may be the compiling of a kernel.
static void judge_idleness(struct evidence *evidence, const struct device_use *device)
{
    uint64_t idle_ns = device->span_ns - device->busy_ns,
             lasting_ns = excess(idle_ns, device->longest_gap_ns),
             kernels = device->counts[OPERATION_KERNEL];
    if (lasting_ns < evidence->notable_ns ||
        100 * lasting_ns < LEAST_IDLE_PERCENT * device->span_ns)
        return;
    uint32_t function = device->causes.count ? device->causes.items->function : 0;
    if (kernels >= LEAST_LAUNCHES && lasting_ns / kernels < LAUNCH_NS &&
        device->ns[OPERATION_KERNEL] / kernels < LAUNCH_NS)
        evidence_report(
            evidence,
            (struct finding){
                "launch_bound", text_copy(device->name),
                text_format("%s was idle for %s between %" PRIu64
                            " kernels of %s each, which %s cannot launch fast enough.",
                            device->name, format_ns((double)idle_ns).text, kernels,
                            format_ns((double)device->ns[OPERATION_KERNEL] / (double)kernels).text,
                            evidence_name(evidence, function)),
                "Fuse kernels, give each more work, or launch them as a graph.", idle_ns,
                function});
    else
        evidence_report(
            evidence,
            (struct finding){
                "idle_gpu", text_copy(device->name),
                text_format("%s was idle for %s in %" PRIu64
                            " gaps, while the host was mostly in %s.",
                            device->name, format_ns((double)idle_ns).text, device->gaps,
                            evidence_name(evidence, function)),
                "Prepare the next work while the device runs, and wait for it less often.", idle_ns,
                function});
}

// Devices tend to be alike, so only the idlest is judged.
void rule_gpu(struct evidence *evidence)
{
    const struct device_use *idlest = NULL;
    VEC_EACH (device, *profile_devices(evidence->profile))
        if (!idlest || excess(device->span_ns, device->ns[OPERATION_KERNEL]) >
                           excess(idlest->span_ns, idlest->ns[OPERATION_KERNEL]))
            idlest = device;
    if (!idlest)
        return;
    judge_copies(evidence, idlest);
    judge_idleness(evidence, idlest);
}
