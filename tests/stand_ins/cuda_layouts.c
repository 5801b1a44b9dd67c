// Compiles only if kymo's declarations agree with NVIDIA's headers.
#include <cupti.h>

#include "sources/cuda/tool/cupti_layouts.h"

#define SAME(ours, field, theirs, their_field) \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field), #field)
#define EQUAL(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)

// Newer headers still declare the records of older versions.
#define KERNEL(theirs)                                                        \
    SAME(kernel_activity, start_ns, theirs, start);                           \
    SAME(kernel_activity, end_ns, theirs, end);                               \
    SAME(kernel_activity, device, theirs, deviceId);                          \
    SAME(kernel_activity, stream, theirs, streamId);                          \
    SAME(kernel_activity, grid, theirs, gridX);                               \
    SAME(kernel_activity, block, theirs, blockX);                             \
    SAME(kernel_activity, static_shared_bytes, theirs, staticSharedMemory);   \
    SAME(kernel_activity, dynamic_shared_bytes, theirs, dynamicSharedMemory); \
    SAME(kernel_activity, correlation, theirs, correlationId);                \
    SAME(kernel_activity, name, theirs, name)
#define FILL_OR_COPY(theirs, our_correlation)      \
    SAME(copy_activity, bytes, theirs, bytes);     \
    SAME(copy_activity, start_ns, theirs, start);  \
    SAME(copy_activity, end_ns, theirs, end);      \
    SAME(copy_activity, device, theirs, deviceId); \
    SAME(copy_activity, stream, theirs, streamId); \
    SAME(copy_activity, our_correlation, theirs, correlationId)
#define FILL(theirs) FILL_OR_COPY(theirs, correlation)
#define COPY(theirs, our_correlation)                  \
    FILL_OR_COPY(theirs, our_correlation);             \
    SAME(copy_activity, direction, theirs, copyKind);  \
    SAME(copy_activity, from_memory, theirs, srcKind); \
    SAME(copy_activity, to_memory, theirs, dstKind)
#define UNIFIED(theirs)                                   \
    SAME(unified_activity, counter, theirs, counterKind); \
    SAME(unified_activity, value, theirs, value);         \
    SAME(unified_activity, start_ns, theirs, start);      \
    SAME(unified_activity, end_ns, theirs, end);          \
    SAME(unified_activity, address, theirs, address);     \
    SAME(unified_activity, from_device, theirs, srcId);   \
    SAME(unified_activity, to_device, theirs, dstId)

// clang-format off
KERNEL(CUpti_ActivityKernel4); KERNEL(CUpti_ActivityKernel5); KERNEL(CUpti_ActivityKernel6);
KERNEL(CUpti_ActivityKernel7); KERNEL(CUpti_ActivityKernel8); KERNEL(CUpti_ActivityKernel9);
FILL(CUpti_ActivityMemset); FILL(CUpti_ActivityMemset2); FILL(CUpti_ActivityMemset3); FILL(CUpti_ActivityMemset4);
COPY(CUpti_ActivityMemcpy, correlation); COPY(CUpti_ActivityMemcpy3, correlation);
COPY(CUpti_ActivityMemcpy4, correlation); COPY(CUpti_ActivityMemcpy5, correlation);
COPY(CUpti_ActivityMemcpyPtoP, peer_correlation); COPY(CUpti_ActivityMemcpyPtoP2, peer_correlation);
COPY(CUpti_ActivityMemcpyPtoP3, peer_correlation); COPY(CUpti_ActivityMemcpyPtoP4, peer_correlation);
UNIFIED(CUpti_ActivityUnifiedMemoryCounter2);
// clang-format on
#if CUPTI_API_VERSION >= 26
COPY(CUpti_ActivityMemcpy6, correlation);
UNIFIED(CUpti_ActivityUnifiedMemoryCounter3);
SAME(state_event, status, CUpti_StateData, notification.result);
EQUAL(DOMAIN_STATE, CUPTI_CB_DOMAIN_STATE);
EQUAL(STATE_FATAL_ERROR, CUPTI_CBID_STATE_FATAL_ERROR);
#endif
#if CUPTI_API_VERSION >= 130000
KERNEL(CUpti_ActivityKernel10);
#endif
#if CUPTI_API_VERSION >= 130200
KERNEL(CUpti_ActivityKernel11);
#endif

SAME(api_event, name, CUpti_CallbackData, functionName);
SAME(api_event, arguments, CUpti_CallbackData, functionParams);
SAME(api_event, result, CUpti_CallbackData, functionReturnValue);
SAME(api_event, context, CUpti_CallbackData, context);
SAME(api_event, context_id, CUpti_CallbackData, contextUid);
SAME(api_event, correlation, CUpti_CallbackData, correlationId);
SAME(unified_setting, counter, CUpti_ActivityUnifiedMemoryCounterConfig, kind);
SAME(unified_setting, device, CUpti_ActivityUnifiedMemoryCounterConfig, deviceId);
SAME(unified_setting, is_enabled, CUpti_ActivityUnifiedMemoryCounterConfig, enable);
EQUAL(sizeof(struct unified_setting), sizeof(CUpti_ActivityUnifiedMemoryCounterConfig));
EQUAL(STATUS_INVALID_PARAMETER, CUPTI_ERROR_INVALID_PARAMETER);
EQUAL(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
EQUAL(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
EQUAL(ACTIVITY_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
EQUAL(ACTIVITY_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
EQUAL(ACTIVITY_SERIAL_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL);
EQUAL(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
EQUAL(ACTIVITY_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
EQUAL(ACTIVITY_UNIFIED, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
EQUAL(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
EQUAL(PAGEABLE_MEMORY, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
EQUAL(PINNED_MEMORY, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
EQUAL(SCOPE_ONE_DEVICE, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE);
EQUAL(SCOPE_ALL_DEVICES, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES);
EQUAL(COUNTER_TO_DEVICE, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD);
EQUAL(COUNTER_TO_HOST, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH);
EQUAL(COUNTER_HOST_FAULT, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT);
EQUAL(COUNTER_DEVICE_FAULTS, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT);
EQUAL(COUNTER_BETWEEN_DEVICES, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD);
EQUAL(ATTRIBUTE_PCI_BUS, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
EQUAL(ATTRIBUTE_PCI_SLOT, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
EQUAL(ATTRIBUTE_PCI_DOMAIN, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
EQUAL(true,
      (int)CUPTI_CB_DOMAIN_SIZE <= DOMAINS && (int)CUPTI_ACTIVITY_KIND_COUNT <= ACTIVITY_KINDS);
EQUAL(true, (int)CUPTI_DRIVER_TRACE_CBID_SIZE <= CALLBACK_IDS &&
                (int)CUPTI_RUNTIME_TRACE_CBID_SIZE <= CALLBACK_IDS);
EQUAL(32, offsetof(cudaLaunchConfig_t, stream));
EQUAL(32, offsetof(CUlaunchConfig, hStream));

#if __has_include(<nvml.h>)
#include <nvml.h>

#include "recorder/metrics/nvml_layouts.h"
SAME(nvml_pci, address, nvmlPciInfo_t, busId);
EQUAL(sizeof(struct nvml_pci), sizeof(nvmlPciInfo_t));
EQUAL(sizeof(struct nvml_memory), sizeof(nvmlMemory_t));
EQUAL(NVML_CLOCK_OF_MEMORY, NVML_CLOCK_MEM);
#endif
