// Stands in for the CUDA driver, its runtime, CUPTI and NVML, with the structures of their real
// headers. It is installed under all of their names.
#include <cupti.h>
#include <dlfcn.h>
#include <nvml.h>
#include <stdlib.h>

#include "device.h"

#if CUPTI_API_VERSION >= 130000
#define CUpti_ActivityKernel9 CUpti_ActivityKernel10
#endif

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct work works[16];
static size_t work_count, delivered;
static uint32_t correlation;

static void tell(CUpti_CallbackDomain domain, const char *name, CUpti_ApiCallbackSite site,
                 const void *parameters)
{
    if (callback)
        callback(
            NULL, domain, 1,
            &(CUpti_CallbackData){site, name, parameters, &(int){0}, .correlationId = correlation});
}

// The driver's own call comes inside the runtime's.
static cudaError_t call(const char *name, const void *parameters, const char *kernel,
                        cudaStream_t stream, size_t bytes)
{
    static int has_started;
    const char *tool = has_started++ ? NULL : getenv("CUDA_INJECTION64_PATH");
    void *library = tool ? dlopen(tool, RTLD_NOW) : NULL;
    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    correlation++;
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, name, CUPTI_API_ENTER, parameters);
    for (int site = CUPTI_API_ENTER; kernel && site <= CUPTI_API_EXIT; site++)
        tell(CUPTI_CB_DOMAIN_DRIVER_API, "cuLaunchKernel", site,
             &(cuLaunchKernel_params){.hStream = stream});
    if (kernel || bytes)
        works[work_count++] = work_now(kernel, correlation, stream, bytes, CLOCK_REALTIME);
    if (strstr(name, "Synchronize"))
        usleep(2000);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, name, CUPTI_API_EXIT, parameters);
    return cudaSuccess;
}

#define CALL(name, version, kernel, stream, bytes, ...) \
    return call(#name, &(name##_##version##_params){__VA_ARGS__}, kernel, stream, bytes)

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    CALL(cudaMalloc, v3020, NULL, NULL, 0, devPtr, size);
}
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    CALL(cudaMemcpyAsync, v3020, NULL, stream, count, dst, src, count, kind, stream);
}
cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    CALL(cudaLaunchKernel, v7000, func, stream, 0, func, gridDim, blockDim, args, sharedMem,
         stream);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    CALL(cudaStreamSynchronize, v3020, NULL, NULL, 0, stream);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    CALL(cudaEventRecord, v3020, NULL, NULL, 0, event, stream);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    CALL(cudaEventSynchronize, v3020, NULL, NULL, 0, event);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    const char *pretended = getenv("PRETENDED_VERSION");
    *version = pretended ? (uint32_t)strtol(pretended, NULL, 10) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    *timestamp = clock_ns(CLOCK_REALTIME);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function,
                           void *userdata)
{
    *subscriber = userdata;
    callback = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc wanted,
                                           CUpti_BuffersCallbackCompleteFunc full)
{
    request = wanted;
    complete = full;
    return CUPTI_SUCCESS;
}

#define RECORD_BYTES 512

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    uint8_t *buffer;
    size_t size, most, used = 0;
    request(&buffer, &size, &most);
    for (; delivered < work_count && (flag || works[delivered].end_ns < clock_ns(CLOCK_REALTIME));
         used += RECORD_BYTES) {
        const struct work *work = &works[delivered++];
        if (work->kernel)
            *(CUpti_ActivityKernel9 *)(buffer + used) =
                (CUpti_ActivityKernel9){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                        .start = work->start_ns,
                                        .end = work->end_ns,
                                        .deviceId = 1,
                                        .streamId = (uint32_t)work->queue,
                                        .gridX = 8,
                                        .gridY = 2,
                                        .gridZ = 1,
                                        .blockX = 64,
                                        .blockY = 1,
                                        .blockZ = 1,
                                        .dynamicSharedMemory = 512,
                                        .correlationId = (uint32_t)work->correlation,
                                        .name = work->kernel};
        else
            *(CUpti_ActivityMemcpy6 *)(buffer + used) =
                (CUpti_ActivityMemcpy6){CUPTI_ACTIVITY_KIND_MEMCPY,
                                        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                        .bytes = work->bytes,
                                        .start = work->start_ns,
                                        .end = work->end_ns,
                                        .deviceId = 1,
                                        .streamId = (uint32_t)work->queue,
                                        .correlationId = (uint32_t)work->correlation};
    }
    complete(NULL, 0, buffer, size, used);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + RECORD_BYTES : buffer);
    return (uint8_t *)*record < buffer + validBufferSizeBytes ? CUPTI_SUCCESS
                                                              : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount)
{
    *deviceCount = 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    *utilization = (nvmlUtilization_t){.gpu = 83, .memory = 20};
    return device ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    *memory = (nvmlMemory_t){.total = 9000, .free = 2000, .used = 7000};
    return device ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    *clock = type == NVML_CLOCK_SM ? 1410 : 0;
    return device || type == NVML_CLOCK_MEM ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

// The rest only succeed.
__asm__(
    ".irp name, cuptiEnableDomain, cuptiActivityEnable, cuptiUnsubscribe, cuptiGetResultString, "
    "cuptiActivityGetNumDroppedRecords, nvmlInit_v2, nvmlDeviceGetHandleByIndex_v2\n"
    ".text\n.globl \\name\n.type \\name, @function\n\\name:\n.endr\nxor %eax, %eax\nret");
