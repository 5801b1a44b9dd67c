// Compiles only if HIP's own header puts arguments where kymo's signatures, and the stand-in, do.
#include <cstddef>
#include <hip/hip_runtime.h>

#include <hip/amd_detail/hip_prof_str.h>

#define AT(field, offset) \
    static_assert(offsetof(hip_api_data_t, args.field) == 16 + (offset), #field)

static_assert(offsetof(hip_api_data_t, phase) == 8, "phase");
AT(hipMalloc.size, 16);
AT(hipMemcpyAsync.stream, 32);
AT(hipMemsetAsync.stream, 24);
AT(hipLaunchKernel.dimBlocks, 20);
AT(hipLaunchKernel.stream, 56);
AT(hipLaunchCooperativeKernel.stream, 56);
AT(hipModuleLaunchKernel.stream, 40);
AT(hipExtModuleLaunchKernel.hStream, 40);
AT(hipMemcpyPeerAsync.stream, 40);
AT(hipMemcpy2DAsync.stream, 56);
AT(hipMallocAsync.stream, 24);
AT(hipStreamWaitEvent.event, 8);
