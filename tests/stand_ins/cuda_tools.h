// What the stand-in for CUDA's driver tells the one for CUPTI.
#pragma once
#include <cupti.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// clang-format off
#define RUNTIME_CALLS(X) \
    X(cudaSetDevice, v3020) X(cudaMemcpy, v3020) X(cudaGetLastError, v3020) X(cudaDeviceSynchronize, v3020) X(cudaMalloc, v3020) \
    X(cudaMallocManaged, v6000) X(cudaMallocHost, v3020) X(cudaFree, v3020) X(cudaMemcpyAsync, v3020) \
    X(cudaMemsetAsync, v3020) X(cudaLaunchKernel, v7000) X(cudaLaunchKernel_ptsz, v7000) X(cudaStreamCreate, v3020) \
    X(cudaStreamSynchronize, v3020) X(cudaStreamSynchronize_ptsz, v7000) X(cudaEventRecord, v3020) \
    X(cudaEventSynchronize, v3020) X(cudaStreamBeginCapture, v10000) X(cudaStreamEndCapture, v10000) \
    X(cudaGraphInstantiate, v12000) X(cudaGraphDestroy, v10000) X(cudaGetDeviceCount, v3020) X(cudaEventCreate, v3020) \
    X(cudaStreamWaitEvent, v3020) X(cudaGraphLaunch, v10000) X(cudaProfilerStart, v4000) X(cudaProfilerStop, v4000)
#define DRIVER_CALLS(X) X(cuLaunchKernel) X(cuLaunchKernel_ptsz) X(cuLaunchKernelEx) X(cuDeviceGetCount) X(cuDeviceGetName)
// clang-format on

#define NEVER UINT64_MAX

struct CUctx_st {
    uint32_t device;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
struct cuda_work {
    CUpti_ActivityKind kind;
    const char *kernel;
    uint32_t device, stream, correlation;
    uint64_t start_ns, end_ns; // by CLOCK_REALTIME
    uint64_t amount, address;
    void **ending; // if set: a function that gives the end from the start, and its first argument
    uint8_t direction, from_memory, to_memory;
    CUpti_ActivityUnifiedMemoryCounterKind counter;
};

struct cuda_tool {
    void (*on_event)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    void (*on_work)(const struct cuda_work *work);
};

// The driver serves one copy of CUPTI.
extern const struct cuda_tool *cuda_tool;

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
