// What NCCL's kernels cost each device, and how much of that its other kernels hide.
#pragma once
#include "analysis/nccl/kernels.h"
#include "analysis/summaries/profile.h"

// Sums over kernels. In a long run they are scaled up from the excerpt.
struct nccl_figures {
    uint64_t kernels, calls, bytes, unmatched;
    uint64_t total_ns, wait_ns;
    uint64_t exposed_ns, exposed_wait_ns; // while the device computed nothing
    // For bandwidths: of the matched kernels, and of the others whose calls are known.
    struct nccl_flow {
        double bytes, bus_bytes, ns;
    } flows[2];
};

// One process's use of one device.
struct nccl_device {
    const struct profile_part *part;
    const struct track_item *process;
    uint32_t process_track; // of the part's catalog
    const char *name;
    uint32_t rank; // in the job; for a process that has none, in its largest communicator
    uint32_t rank_members;
    struct nccl_figures figures;
    uint64_t computing_ns, caused_wait_ns; // the second counts only exposed waits
};

// What is known of each kernel beyond its own record.
struct nccl_kernel_use {
    uint32_t device;
    double weight; // for how many it stands; 0 if it begins outside what the report reads
    uint64_t total_ns, wait_ns, exposed_ns, exposed_wait_ns; // that its parts in there stand for
};

struct nccl_analysis {
    nccl_kernel_vec kernels;
    struct nccl_kernel_use *uses; // for each of them
    VEC(struct nccl_device) devices;
    size_t chosen_devices; // that have kernels in the report
    struct nccl_figures figures;
};

// Empty without a timeline. Made when it is first asked for.
const struct nccl_analysis *profile_nccl(const struct profile *profile);

void nccl_figures_add(struct nccl_figures *figures, const struct nccl_analysis *nccl,
                      size_t kernel);
// The matched kernels, without their waits; if there are none, the others whole.
static inline const struct nccl_flow *nccl_figures_flow(const struct nccl_figures *figures)
{
    return &figures->flows[figures->flows[0].ns > 0 ? 0 : 1];
}

// Its call, or else its own name.
const char *nccl_kernel_name(const struct profile *profile, const struct nccl_kernel *kernel);
// The device that the kernel waited for; NULL if it did not.
const struct nccl_device *nccl_late_device(const struct nccl_analysis *nccl,
                                           const struct nccl_kernel *kernel);
// Such as "rank 3", or "rank 3 (its device)" if its process uses several. The caller frees it.
char *nccl_device_text(const struct nccl_analysis *nccl, const struct nccl_device *device);
