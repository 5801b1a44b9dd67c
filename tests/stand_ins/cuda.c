// Stands in for the CUDA driver, a runtime that is linked statically, and NVML, with the structures
// of their real headers. A kernel's address is its name. Work takes 100 microseconds, but the
// kernel "slow" takes 50 ms, those that begin with "tiny" 100 ns, "endless" never ends, and
// "untimed" gets no times.
#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda_tools.h"

#define DEVICES 2
#define STREAMS 64
#define NULL_STREAM_ID 7
#define PAGE_BYTES 4096

struct CUgraph_st {
    size_t count;
    struct cuda_work nodes[8];
};

const struct cuda_tool *cuda_tool;

static struct CUctx_st contexts[DEVICES] = {{0}, {1}};
static bool has_context[DEVICES];
static __thread int current;
static __thread CUcontext bound;
static __thread uint32_t correlation;
static uint32_t last_correlation;
static uint64_t busy_until_ns[DEVICES][STREAMS], event_ns[16];
static cudaGraph_t captures[DEVICES][STREAMS];
static char *pinned, *managed;

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name,
                 CUpti_ApiCallbackSite site, const void *parameters)
{
    static __thread uint64_t slot;
    if (cuda_tool)
        cuda_tool->on_event(
            domain, id,
            &(CUpti_CallbackData){site, name, parameters, &(int){0}, .context = bound,
                                  .contextUid = bound ? bound->device + 1 : 0,
                                  .correlationData = &slot, .correlationId = correlation});
}

#define DRIVER_CALL(name, parameters)                                \
    for (int site = CUPTI_API_ENTER; site <= CUPTI_API_EXIT; site++) \
    tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name, site, parameters)

static void load_tool(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
}

__attribute__((noipa)) CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    *pctx = &contexts[dev];
    if (!__atomic_exchange_n(&has_context[dev], true, __ATOMIC_SEQ_CST) && cuda_tool)
        cuda_tool->on_event(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                            &(CUpti_ResourceData){.context = *pctx});
    return CUDA_SUCCESS;
}

// A thread's first call has no context when it begins.
static void enter(CUpti_CallbackId id, const char *name, const void *parameters)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_tool);
    correlation = __atomic_add_fetch(&last_correlation, 1, __ATOMIC_RELAXED);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, id, name, CUPTI_API_ENTER, parameters);
    if (!bound)
        cuDevicePrimaryCtxRetain(&bound, current);
}

#define ID(name, version) CUPTI_RUNTIME_TRACE_CBID_##name##_##version
#define CALL_WITH(name, version, parameters, action)                                    \
    const void *given = parameters;                                                     \
    enter(ID(name, version), #name, given);                                             \
    action; /* NOLINT(bugprone-macro-parentheses) */                                    \
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, ID(name, version), #name, CUPTI_API_EXIT, given); \
    return cudaSuccess
#define CALL(name, version, action, ...) \
    CALL_WITH(name, version, (&(name##_##version##_params){__VA_ARGS__}), action)

static uint32_t stream_id(cudaStream_t stream)
{
    static __thread uint32_t per_thread;
    static uint32_t last_per_thread = 40;
    if (stream == cudaStreamPerThread && !per_thread)
        per_thread = __atomic_add_fetch(&last_per_thread, 1, __ATOMIC_RELAXED);
    if (stream == cudaStreamPerThread)
        return per_thread;
    return !stream || stream == cudaStreamLegacy ? NULL_STREAM_ID : 13 + (uintptr_t)stream % 16;
}

static uint64_t duration_ns(const char *kernel)
{
    return strcmp(kernel, "slow") == 0 ? 50000000 : strncmp(kernel, "tiny", 4) == 0 ? 100 : 100000;
}

static void run(struct cuda_work work, cudaStream_t stream)
{
    work.device = (uint32_t)current;
    work.stream = stream_id(stream);
    work.correlation = correlation;
    cudaGraph_t graph = captures[current][work.stream];
    if (graph) {
        graph->nodes[graph->count++] = work;
        return;
    }
    const char *kernel = work.kernel ? work.kernel : "";
    uint64_t *busy_ns = &busy_until_ns[current][work.stream];
    work.start_ns = clock_ns(CLOCK_REALTIME) + 10000;
    work.start_ns = work.start_ns > *busy_ns ? work.start_ns : *busy_ns;
    *busy_ns = work.end_ns = work.start_ns == NEVER || strcmp(kernel, "endless") == 0
                                 ? NEVER
                                 : work.start_ns + duration_ns(kernel);
    if (work.ending)
        *busy_ns = work.end_ns =
            ((uint64_t(*)(void *, uint64_t))work.ending[0])(work.ending[1], work.start_ns);
    if (strcmp(kernel, "untimed") == 0)
        work.start_ns = work.end_ns = 0;
    if (cuda_tool)
        cuda_tool->on_work(&work);
}

static void await(uint32_t first_stream, uint32_t last_stream)
{
    for (uint32_t i = first_stream; i <= last_stream; i++)
        while (clock_ns(CLOCK_REALTIME) <= busy_until_ns[current][i])
            usleep(200);
}

// Two pages go to the device, and one comes back.
static void touch_managed(void)
{
    static const struct cuda_work events[] = {
        {.counter = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, .amount = 3},
        {.counter = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, .amount = 8192},
        {.counter = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
         .amount = 0x401000},
        {.counter = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
         .amount = 4096}};
    for (size_t i = 0; cuda_tool && i < sizeof events / sizeof *events; i++) {
        struct cuda_work work = events[i];
        work.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
        work.device = (uint32_t)current;
        work.address = (uintptr_t)managed + PAGE_BYTES;
        work.start_ns = clock_ns(CLOCK_REALTIME);
        work.end_ns = work.start_ns + 5000;
        cuda_tool->on_work(&work);
    }
}

// The driver's own call comes inside the runtime's, with the same number.
static void launch(const char *kernel, cudaStream_t stream, bool is_per_thread)
{
    cuLaunchKernel_params parameters = {.hStream = stream};
    if (is_per_thread) {
        DRIVER_CALL(cuLaunchKernel_ptsz, &parameters);
    } else {
        DRIVER_CALL(cuLaunchKernel, &parameters);
    }
    run((struct cuda_work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel},
        !stream && is_per_thread ? cudaStreamPerThread : stream);
    if (managed)
        touch_managed();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    cuLaunchKernelEx_params parameters = {config, f, kernelParams, extra};
    correlation = __atomic_add_fetch(&last_correlation, 1, __ATOMIC_RELAXED);
    DRIVER_CALL(cuLaunchKernelEx, &parameters);
    run((struct cuda_work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, (const char *)f, .ending = extra},
        config->hStream);
    return CUDA_SUCCESS;
}

static void record_event(cudaEvent_t event, cudaStream_t stream)
{
    event_ns[(uintptr_t)event % 16] = busy_until_ns[current][stream_id(stream)];
}

static void wait_for_event(cudaStream_t stream, cudaEvent_t event)
{
    uint64_t *busy_ns = &busy_until_ns[current][stream_id(stream)],
             ready_ns = event_ns[(uintptr_t)event % 16];
    *busy_ns = ready_ns > *busy_ns ? ready_ns : *busy_ns;
}

static void copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                 cudaStream_t stream)
{
    bool is_upload = kind == cudaMemcpyHostToDevice;
    uint8_t host = (is_upload ? from : to) == pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                                     : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    run((struct cuda_work){CUPTI_ACTIVITY_KIND_MEMCPY, .amount = bytes,
                           .direction = is_upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                                                  : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                           .from_memory = is_upload ? host : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                           .to_memory = is_upload ? CUPTI_ACTIVITY_MEMORY_KIND_DEVICE : host},
        stream);
}

static void launch_graph(cudaGraph_t graph, cudaStream_t stream)
{
    for (size_t i = 0; i < graph->count; i++)
        run(graph->nodes[i], stream);
}

static cudaStream_t new_stream(void)
{
    static char streams[16];
    static size_t count;
    return (cudaStream_t)&streams[count++];
}

static cudaGraph_t end_capture(cudaStream_t stream)
{
    return __atomic_exchange_n(&captures[current][stream_id(stream)], NULL, __ATOMIC_RELAXED);
}

// clang-format off
cudaError_t cudaSetDevice(int device) { CALL(cudaSetDevice, v3020, cuDevicePrimaryCtxRetain(&bound, current = device), device); }
cudaError_t cudaGetLastError(void) { CALL_WITH(cudaGetLastError, v3020, NULL, (void)0); }
cudaError_t cudaProfilerStart(void) { CALL_WITH(cudaProfilerStart, v4000, NULL, (void)0); }
cudaError_t cudaProfilerStop(void) { CALL_WITH(cudaProfilerStop, v4000, NULL, (void)0); }
cudaError_t cudaDeviceSynchronize(void) { CALL_WITH(cudaDeviceSynchronize, v3020, NULL, await(0, STREAMS - 1)); }
cudaError_t cudaMalloc(void **devPtr, size_t size) { CALL(cudaMalloc, v3020, *devPtr = malloc(size), devPtr, size); }
cudaError_t cudaMallocHost(void **ptr, size_t size) { CALL(cudaMallocHost, v3020, *ptr = pinned = malloc(size), ptr, size); }
cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned flags) { CALL(cudaMallocManaged, v6000, *devPtr = managed = malloc(size), devPtr, size, flags); }
cudaError_t cudaFree(void *devPtr) { CALL(cudaFree, v3020, (void)0, devPtr); }
cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{ CALL(cudaMemcpy, v3020, (copy(dst, src, count, kind, NULL), await(NULL_STREAM_ID, NULL_STREAM_ID)), dst, src, count, kind); }
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind, cudaStream_t stream)
{ CALL(cudaMemcpyAsync, v3020, copy(dst, src, count, kind, stream), dst, src, count, kind, stream); }
cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{ CALL(cudaMemsetAsync, v3020, run((struct cuda_work){CUPTI_ACTIVITY_KIND_MEMSET, .amount = count}, stream), devPtr, value, count, stream); }
cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem, cudaStream_t stream)
{ CALL(cudaLaunchKernel, v7000, launch(func, stream, false), func, gridDim, blockDim, args, sharedMem, stream); }
cudaError_t cudaLaunchKernel_ptsz(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem, cudaStream_t stream)
{ CALL(cudaLaunchKernel_ptsz, v7000, launch(func, stream, true), func, gridDim, blockDim, args, sharedMem, stream); }
cudaError_t cudaStreamCreate(cudaStream_t *pStream) { CALL(cudaStreamCreate, v3020, *pStream = new_stream(), pStream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { CALL(cudaStreamSynchronize, v3020, await(stream_id(stream), stream_id(stream)), stream); }
cudaError_t cudaStreamSynchronize_ptsz(cudaStream_t stream)
{ uint32_t id = stream_id(stream ? stream : cudaStreamPerThread); CALL(cudaStreamSynchronize_ptsz, v7000, await(id, id), stream); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { CALL(cudaEventRecord, v3020, record_event(event, stream), event, stream); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { CALL(cudaEventSynchronize, v3020, await(0, STREAMS - 1), event); }
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{ CALL(cudaStreamBeginCapture, v10000, captures[current][stream_id(stream)] = calloc(1, sizeof(struct CUgraph_st)), stream, mode); }
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) { CALL(cudaStreamEndCapture, v10000, *pGraph = end_capture(stream), stream, pGraph); }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags)
{ CALL(cudaGraphInstantiate, v12000, *pGraphExec = memcpy(malloc(sizeof *graph), graph, sizeof *graph), pGraphExec, graph, flags); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { CALL(cudaGraphDestroy, v10000, free(graph), graph); }
cudaError_t cudaGetDeviceCount(int *count) { CALL(cudaGetDeviceCount, v3020, *count = DEVICES, count); }
cudaError_t cudaEventCreate(cudaEvent_t *event) { CALL(cudaEventCreate, v3020, *event = (cudaEvent_t)new_stream(), event); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{ CALL(cudaStreamWaitEvent, v3020, wait_for_event(stream, event), stream, event, flags); }
const char *cudaGetErrorString(cudaError_t error) { return error ? "an error" : "no error"; }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) { CALL(cudaGraphLaunch, v10000, launch_graph((cudaGraph_t)graphExec, stream), graphExec, stream); }
// clang-format on

// CUDA_VISIBLE_DEVICES may name the first card.
static int card_of(CUdevice device)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return device + (visible ? *visible - '0' : 0);
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    const char *pretended = getenv("PRETENDED_DRIVER");
    *driverVersion = pretended ? (int)strtol(pretended, NULL, 10) : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    DRIVER_CALL(cuDeviceGetCount, &(cuDeviceGetCount_params){count});
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    DRIVER_CALL(cuDeviceGetName, (&(cuDeviceGetName_params){name, len, dev}));
    snprintf(name, (size_t)len, "NVIDIA H100");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    memset(uuid, 0x11 * (card_of(dev) + 1), sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    *pi = attrib == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? 0x83 + card_of(dev) : 0;
    return CUDA_SUCCESS;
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

nvmlReturn_t nvmlInit_v2(void)
{
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    *device = NULL;
    return index ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}
