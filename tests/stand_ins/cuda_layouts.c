// Compiles only if kymo's declarations agree with NVIDIA's headers.
#include <cupti.h>

#include "sources/cuda/tool/cupti_layouts.h"

#define SAME(ours, field, theirs, their_field) \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field), #field)
#define EQUAL(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)

#if CUPTI_API_VERSION >= 130000
#define KERNEL CUpti_ActivityKernel10
#else
#define KERNEL CUpti_ActivityKernel9
#endif

SAME(api_event, name, CUpti_CallbackData, functionName);
SAME(api_event, arguments, CUpti_CallbackData, functionParams);
SAME(api_event, result, CUpti_CallbackData, functionReturnValue);
SAME(api_event, correlation, CUpti_CallbackData, correlationId);
SAME(kernel_activity, start_ns, KERNEL, start);
SAME(kernel_activity, stream, KERNEL, streamId);
SAME(kernel_activity, block, KERNEL, blockX);
SAME(kernel_activity, correlation, KERNEL, correlationId);
SAME(kernel_activity, name, KERNEL, name);
SAME(kernel_activity, name, CUpti_ActivityKernel4, name);
SAME(copy_activity, direction, CUpti_ActivityMemcpy6, copyKind);
SAME(copy_activity, correlation, CUpti_ActivityMemcpy6, correlationId);
SAME(copy_activity, bytes, CUpti_ActivityMemset4, bytes);
SAME(copy_activity, correlation, CUpti_ActivityMemset4, correlationId);
SAME(copy_activity, peer_correlation, CUpti_ActivityMemcpyPtoP4, correlationId);
EQUAL(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
EQUAL(ACTIVITY_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
EQUAL(ACTIVITY_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
EQUAL(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
EQUAL(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
EQUAL(32, offsetof(cudaLaunchConfig_t, stream));
EQUAL(32, offsetof(CUlaunchConfig, hStream));
EQUAL(40, offsetof(cuLaunchKernel_params, hStream));

#if __has_include(<nvml.h>)
#include <nvml.h>

#include "recorder/metrics/nvml_layouts.h"
SAME(nvml_pci, address, nvmlPciInfo_t, busId);
EQUAL(sizeof(struct nvml_pci), sizeof(nvmlPciInfo_t));
EQUAL(sizeof(struct nvml_memory), sizeof(nvmlMemory_t));
EQUAL(NVML_CLOCK_OF_MEMORY, NVML_CLOCK_MEM);
#endif
