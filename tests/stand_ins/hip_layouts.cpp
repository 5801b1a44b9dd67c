// Compiles only if the headers of HIP and HSA put things where kymo, and the stand-ins, do.
#include <cstddef>
#include <hip/hip_runtime.h>

#include <hip/amd_detail/hip_prof_str.h>
#define AMD_INTERNAL_BUILD // or it looks for its neighbours in the source tree
#include <hsa/hsa_api_trace.h>

#define AT(field, offset) \
    static_assert(offsetof(hip_api_data_t, args.field) == 16 + (offset), #field)

static_assert(offsetof(hip_api_data_t, phase) == 8, "phase");
AT(hipMalloc.size, 16);
AT(hipLaunchKernel.dimBlocks, 20);
AT(hipStreamEndCapture.pGraph, 8);
AT(hipGraphInstantiate.graph, 16);

static_assert(offsetof(HsaApiTable, core_) == 16, "core");
static_assert(offsetof(CoreApiTable, hsa_signal_wait_relaxed_fn) == 16 + 43 * 8, "relaxed");
static_assert(offsetof(CoreApiTable, hsa_signal_wait_scacquire_fn) == 16 + 44 * 8, "acquiring");
static_assert(HSA_SIGNAL_CONDITION_EQ == 0 && HSA_SIGNAL_CONDITION_LT == 2, "conditions");
static_assert(HSA_WAIT_STATE_BLOCKED == 0, "sleeping");
