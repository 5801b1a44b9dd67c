#include "sources/gpu/tool/signatures.h"

#include <stdio.h>
#include <string.h>

#define GRID "igrid_x", "igrid_y", "igrid_z"
#define BLOCK "iblock_x", "iblock_y", "iblock_z"
#define COPY "pto", "pfrom", "b"

// clang-format off
static const struct {
    const char *names;
    struct signature signature;
} known[] = {
    {" hipLaunchKernel cudaLaunchKernel cudaLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {"pfunction", "dgrid", "dblock", "P", "zshared_bytes", "s"}}},
    {" hipLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {"pfunction", "dgrid", "dblock", "P", "ishared_bytes", "s"}}},
    {" hipModuleLaunchKernel cuLaunchKernel cuLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {"pfunction", GRID, BLOCK, "ishared_bytes", "s"}}},
    {" hipExtModuleLaunchKernel hipHccModuleLaunchKernel ", {LAUNCHES_KERNEL, {"pfunction", "iitems_x", "iitems_y", "iitems_z", BLOCK, "zshared_bytes", "s"}}},
    {" cudaLaunchKernelExC cuLaunchKernelEx ", {LAUNCHES_KERNEL, {"c", "pfunction"}}},
    {" hipGraphLaunch cudaGraphLaunch cuGraphLaunch ", {LAUNCHES, {"pgraph", "s"}}},

    {" hipMemcpy cudaMemcpy ", {LAUNCHES | AWAITS_STREAM, {COPY, "ikind"}}},
    {" hipMemcpyWithStream ", {LAUNCHES | AWAITS_STREAM, {COPY, "ikind", "s"}}},
    {" hipMemcpyAsync cudaMemcpyAsync ", {LAUNCHES, {COPY, "ikind", "s"}}},
    {" hipMemcpyHtoD hipMemcpyDtoH cuMemcpy cuMemcpyHtoD cuMemcpyDtoH ", {LAUNCHES | AWAITS_STREAM, {COPY}}},
    {" hipMemcpyDtoD cuMemcpyDtoD ", {LAUNCHES, {COPY}}},
    {" hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync ", {LAUNCHES, {COPY, "s"}}},
    {" hipMemcpyPeerAsync cudaMemcpyPeerAsync ", {LAUNCHES, {"pto", "ito_device", "pfrom", "ifrom_device", "b", "s"}}},
    {" hipMemcpy2DAsync cudaMemcpy2DAsync ", {LAUNCHES, {"pto", "z", "pfrom", "z", "zwidth", "zheight", "ikind", "s"}}},
    {" hipMemset cudaMemset ", {LAUNCHES, {"pto", "ivalue", "b"}}},
    {" hipMemsetAsync cudaMemsetAsync ", {LAUNCHES, {"pto", "ivalue", "b", "s"}}},

    {" hipStreamSynchronize cudaStreamSynchronize cuStreamSynchronize ", {AWAITS_STREAM, {"s"}}},
    {" hipDeviceSynchronize hipCtxSynchronize cudaDeviceSynchronize cuCtxSynchronize ", {AWAITS_DEVICE}},
    {" hipEventSynchronize cudaEventSynchronize cuEventSynchronize ", {AWAITS_EVENT, {"e"}}},
    {" hipEventRecord cudaEventRecord cudaEventRecordWithFlags cuEventRecord cuEventRecordWithFlags ", {RECORDS_EVENT, {"e", "s"}}},
    {" hipStreamWaitEvent cudaStreamWaitEvent cuStreamWaitEvent ", {ORDERS_STREAM, {"s", "e"}}},
    {" hipStreamDestroy cudaStreamDestroy cuStreamDestroy ", {DESTROYS_STREAM, {"s"}}},

    {" hipMalloc hipHostMalloc hipMallocHost hipMallocManaged cudaMalloc cudaMallocHost cudaHostAlloc cudaMallocManaged cuMemAlloc ", {0, {"P", "b"}}},
    {" hipMallocAsync cudaMallocAsync cuMemAllocAsync ", {0, {"P", "b", "s"}}},
    {" hipFree hipHostFree cudaFree cudaFreeHost cuMemFree ", {0, {"ppointer"}}},
    {" hipHostRegister cudaHostRegister ", {0, {"ppointer", "b"}}},
    {" hipSetDevice cudaSetDevice ", {0, {"idevice"}}},
};
// clang-format on

const struct signature *signature_of(const char *name)
{
    static const struct signature plain, launching = {LAUNCHES};
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %.*s ", (int)strcspn(name, "_"), name);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(known[i].names, spaced))
            return &known[i].signature;
    bool launches = strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset") ||
                    strstr(name, "_async_copy");
    return launches && !strstr(name, "Graph") ? &launching : &plain;
}
