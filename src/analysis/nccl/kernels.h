// The kernels of NCCL and RCCL in a run, matched across its ranks. A kernel begins when its own
// device is ready, spins until the other ranks' have begun, and only then moves data.
#pragma once
#include "analysis/waits/mpi_matching.h"

// Times are on the run's clock. Strings, functions and tracks are those of its capture.
struct nccl_kernel {
    uint64_t start_ns, end_ns;
    uint64_t wait_ns; // for its last partner; 0 if that is not known
    uint64_t bytes, bus_bytes;
    uint64_t communicator, number;
    uint64_t collective; // the identity that its members share, or 0
    uint32_t capture, track, function;
    uint32_t call; // 0 if it is known only by its name
    uint32_t calls, members, rank;
    uint32_t partner; // 1 + the index of the one that came last, even if before itself; or 0
    bool has_communicator;
    bool is_barrier; // of a collective that no member can leave before all have come
    bool is_matched; // all that it may have waited for was recorded
    bool is_cut;     // unmatched, since a stretch ended while it still waited
};

// Any other kernel.
struct computation {
    uint64_t start_ns, end_ns;
    uint32_t capture, track;
};

typedef VEC(struct nccl_kernel) nccl_kernel_vec;
typedef VEC(struct computation) computation_vec;

// From its catalog alone.
bool capture_has_nccl(const struct capture *capture);
// The kernels come in the order of their captures, tracks and starts.
void nccl_read(const struct run *run, nccl_kernel_vec *kernels, computation_vec *computations);
// Calls `order` as struct match_sink has it.
void nccl_tell_order(const struct run *run,
                     void (*order)(void *context, struct rank_time before, struct rank_time after),
                     void *context);

static inline uint64_t nccl_kernel_ns(const struct nccl_kernel *kernel)
{
    return kernel->end_ns - kernel->start_ns;
}
