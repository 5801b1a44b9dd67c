#include "sources/gpu/tool/signatures.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The four kinds of launch configuration begin alike: the shape, the shared bytes, the stream.
#define CONFIGURATION_STREAM_OFFSET 32
#define CONFIGURATION_BYTES 56

#define GRID "igrid_x", "igrid_y", "igrid_z"
#define BLOCK "iblock_x", "iblock_y", "iblock_z"
#define KERNEL "ofunction", "dgrid", "dblock", "P"
#define COPY "tto", "ffrom", "b"
#define AREA "zwidth", "zheight"
#define COPY_2D "tto", "z", "ffrom", "z", AREA, "kkind"
#define TO_ARRAY "P0", "z", "z", "ffrom"
#define FROM_ARRAY "tto", "pfrom", "z", "z"
#define FILL_3D "pto", "z", "z", "z", "ivalue", AREA, "zdepth"
#define BLOCKS (LAUNCHES | AWAITS_STREAM)

// clang-format off
static const struct {
    const char *names;
    struct signature signature;
} known[] = {
    {" hipLaunchKernel cudaLaunchKernel cudaLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {KERNEL, "zshared_bytes", "s"}}},
    {" hipExtLaunchKernel ", {LAUNCHES_KERNEL | RECORDS_EVENT, {KERNEL, "zshared_bytes", "s", "p", "e"}}},
    {" hipLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {KERNEL, "ishared_bytes", "s"}}},
    {" hipModuleLaunchKernel hipModuleLaunchCooperativeKernel cuLaunchKernel cuLaunchCooperativeKernel ", {LAUNCHES_KERNEL, {"ofunction", GRID, BLOCK, "ishared_bytes", "s"}}},
    {" hipExtModuleLaunchKernel hipHccModuleLaunchKernel ", {LAUNCHES_KERNEL | RECORDS_EVENT, {"ofunction", "iitems_x", "iitems_y", "iitems_z", BLOCK, "zshared_bytes", "s", "P", "P", "p", "e"}}},
    {" cudaLaunchKernelExC cuLaunchKernelEx hipLaunchKernelExC hipDrvLaunchKernelEx ", {LAUNCHES_KERNEL, {"c", "ofunction"}}},
    {" cuLaunchGridAsync ", {LAUNCHES_KERNEL, {"ofunction", "igrid_x", "igrid_y", "s"}}},
    {" hipLaunchHostFunc cudaLaunchHostFunc cuLaunchHostFunc ", {0, {"s"}}},

    {" hipGraphLaunch cudaGraphLaunch cuGraphLaunch ", {LAUNCHES_GRAPH, {"ograph", "s"}}},
    {" hipStreamBeginCapture cudaStreamBeginCapture cuStreamBeginCapture hipStreamBeginCaptureToGraph cudaStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph ", {BEGINS_CAPTURE, {"s"}}},
    {" hipStreamEndCapture cudaStreamEndCapture cuStreamEndCapture ", {ENDS_CAPTURE, {"s", "r"}}},
    {" hipGraphInstantiate cudaGraphInstantiate cuGraphInstantiate hipGraphInstantiateWithFlags cudaGraphInstantiateWithFlags cuGraphInstantiateWithFlags"
     " hipGraphInstantiateWithParams cudaGraphInstantiateWithParams cuGraphInstantiateWithParams ", {INSTANTIATES_GRAPH, {"r", "ograph"}}},
    {" hipGraphAddKernelNode cudaGraphAddKernelNode cuGraphAddKernelNode ", {ADDS_KERNEL, {"P", "ograph"}}},
    {" hipGraphDestroy cudaGraphDestroy cuGraphDestroy hipGraphExecDestroy cudaGraphExecDestroy cuGraphExecDestroy ", {DESTROYS_GRAPH, {"ograph"}}},
    {" hipGraphExecUpdate cudaGraphExecUpdate cuGraphExecUpdate ", {UPDATES_GRAPH, {"ograph", "f"}}},
    {" hipGraphDestroyNode cudaGraphDestroyNode cuGraphDestroyNode hipGraphNodeSetEnabled cudaGraphNodeSetEnabled cuGraphNodeSetEnabled ", {THINS_GRAPH}},

    {" hipMemcpy cudaMemcpy ", {BLOCKS, {COPY, "kkind"}}},
    {" hipMemcpyWithStream ", {BLOCKS, {COPY, "ikind", "s"}}},
    {" hipMemcpyAsync cudaMemcpyAsync ", {LAUNCHES, {COPY, "kkind", "s"}}},
    {" hipMemcpyHtoD hipMemcpyDtoH cuMemcpy cuMemcpyHtoD cuMemcpyDtoH ", {BLOCKS, {COPY}}},
    {" hipMemcpyDtoD cuMemcpyDtoD ", {LAUNCHES, {COPY}}},
    {" hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync cuMemcpyAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync ", {LAUNCHES, {COPY, "s"}}},
    {" hipMemcpyToSymbol hipMemcpyFromSymbol cudaMemcpyToSymbol cudaMemcpyFromSymbol ", {BLOCKS, {COPY, "z", "kkind"}}},
    {" hipMemcpyToSymbolAsync hipMemcpyFromSymbolAsync cudaMemcpyToSymbolAsync cudaMemcpyFromSymbolAsync ", {LAUNCHES, {COPY, "z", "kkind", "s"}}},
    {" hipMemcpyPeer cudaMemcpyPeer ", {LAUNCHES, {"pto", "ito_device", "pfrom", "ifrom_device", "b"}}},
    {" hipMemcpyPeerAsync cudaMemcpyPeerAsync ", {LAUNCHES, {"pto", "ito_device", "pfrom", "ifrom_device", "b", "s"}}},
    {" cuMemcpyPeer ", {LAUNCHES, {"pto", "p", "pfrom", "p", "b"}}},
    {" cuMemcpyPeerAsync ", {LAUNCHES, {"pto", "p", "pfrom", "p", "b", "s"}}},
    {" hipMemcpy2D cudaMemcpy2D ", {BLOCKS, {COPY_2D}}},
    {" hipMemcpy2DAsync cudaMemcpy2DAsync ", {LAUNCHES, {COPY_2D, "s"}}},
    {" hipMemcpyToArray cudaMemcpyToArray ", {BLOCKS, {TO_ARRAY, "b", "kkind"}}},
    {" hipMemcpyFromArray cudaMemcpyFromArray ", {BLOCKS, {FROM_ARRAY, "b", "kkind"}}},
    {" cudaMemcpyToArrayAsync ", {LAUNCHES, {TO_ARRAY, "b", "kkind", "s"}}},
    {" cudaMemcpyFromArrayAsync ", {LAUNCHES, {FROM_ARRAY, "b", "kkind", "s"}}},
    {" hipMemcpy2DToArray cudaMemcpy2DToArray ", {BLOCKS, {TO_ARRAY, "z", AREA, "kkind"}}},
    {" hipMemcpy2DToArrayAsync cudaMemcpy2DToArrayAsync ", {LAUNCHES, {TO_ARRAY, "z", AREA, "kkind", "s"}}},
    {" hipMemcpy2DFromArray cudaMemcpy2DFromArray ", {BLOCKS, {"tto", "z", "pfrom", "z", "z", AREA, "kkind"}}},
    {" hipMemcpy2DFromArrayAsync cudaMemcpy2DFromArrayAsync ", {LAUNCHES, {"tto", "z", "pfrom", "z", "z", AREA, "kkind", "s"}}},
    {" hipMemcpyHtoA cuMemcpyHtoA ", {BLOCKS, {"P0", "z", "ffrom", "b"}}},
    {" hipMemcpyHtoAAsync cuMemcpyHtoAAsync ", {LAUNCHES, {"P0", "z", "ffrom", "b", "s"}}},
    {" hipMemcpyAtoH cuMemcpyAtoH ", {BLOCKS, {"tto", "P0", "z", "b"}}},
    {" hipMemcpyAtoHAsync cuMemcpyAtoHAsync ", {LAUNCHES, {"tto", "P0", "z", "b", "s"}}},
    {" hipMemcpyParam2DAsync cuMemcpy2DAsync ", {LAUNCHES, {"P128", "s"}}},
    {" hipMemcpy3DAsync cudaMemcpy3DAsync ", {LAUNCHES, {"P160", "s"}}},
    {" hipDrvMemcpy3DAsync hipMemcpy3DPeerAsync cudaMemcpy3DPeerAsync cuMemcpy3DAsync cuMemcpy3DPeerAsync ", {LAUNCHES, {"P0", "s"}}},
    {" cudaMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync ", {LAUNCHES, {COPY, "P0", "s"}}},
    {" cudaMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync ", {LAUNCHES, {"P0", "z", "s"}}},
    {" hipMemcpyBatchAsync cudaMemcpyBatchAsync_v12080 cuMemcpyBatchAsync ", {LAUNCHES, {"P", "P", "P", "zcopies", "P0", "P", "z", "P", "s"}}},
    {" cudaMemcpyBatchAsync cuMemcpyBatchAsync_v2 ", {LAUNCHES, {"P", "P", "P", "zcopies", "P0", "P", "z", "s"}}},
    {" hipMemcpy3DBatchAsync cudaMemcpy3DBatchAsync_v12080 cuMemcpy3DBatchAsync ", {LAUNCHES, {"zcopies", "P0", "P", "z", "s"}}},
    {" cudaMemcpy3DBatchAsync cuMemcpy3DBatchAsync_v2 ", {LAUNCHES, {"zcopies", "P0", "z", "s"}}},

    {" hipMemset cudaMemset ", {LAUNCHES, {"pto", "ivalue", "b"}}},
    {" hipMemsetAsync cudaMemsetAsync ", {LAUNCHES, {"pto", "ivalue", "b", "s"}}},
    {" hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async ", {LAUNCHES, {"pto", "i", "zcount", "s"}}},
    {" hipMemset2DAsync cudaMemset2DAsync hipMemsetD2D8Async hipMemsetD2D16Async hipMemsetD2D32Async cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async ", {LAUNCHES, {"pto", "z", "i", AREA, "s"}}},
    {" hipMemset3DAsync cudaMemset3DAsync ", {LAUNCHES, {FILL_3D, "s"}}},

    {" hipStreamSynchronize cudaStreamSynchronize cuStreamSynchronize ", {AWAITS_STREAM, {"s"}}},
    {" hipDeviceSynchronize hipCtxSynchronize cudaDeviceSynchronize cudaThreadSynchronize cuCtxSynchronize ", {AWAITS_DEVICE}},
    {" hipEventSynchronize cudaEventSynchronize cuEventSynchronize ", {AWAITS_EVENT, {"e"}}},
    {" hipEventRecord hipEventRecordWithFlags cudaEventRecord cudaEventRecordWithFlags cuEventRecord cuEventRecordWithFlags ", {RECORDS_EVENT, {"e", "s"}}},
    {" hipStreamWaitEvent cudaStreamWaitEvent cuStreamWaitEvent ", {ORDERS_STREAM, {"s", "e"}}},
    {" hipStreamCreate cudaStreamCreate hipExtStreamCreateWithCUMask ", {CREATES_STREAM, {"r"}}},
    {" hipStreamCreateWithFlags cudaStreamCreateWithFlags hipStreamCreateWithPriority cudaStreamCreateWithPriority cuStreamCreate cuStreamCreateWithPriority ", {CREATES_STREAM, {"r", "vflags"}}},
    {" hipStreamDestroy cudaStreamDestroy cuStreamDestroy ", {DESTROYS_STREAM, {"s"}}},

    {" hipMalloc hipExtMallocWithFlags cudaMalloc cuMemAlloc ", {ALLOCATES, {"r", "b"}, MEMORY_DEVICE}},
    {" hipMallocAsync cudaMallocAsync cuMemAllocAsync ", {ALLOCATES, {"r", "b", "s"}, MEMORY_DEVICE}},
    {" hipMallocFromPoolAsync cudaMallocFromPoolAsync cuMemAllocFromPoolAsync ", {ALLOCATES, {"r", "b", "ppool", "s"}, MEMORY_DEVICE}},
    {" hipMallocPitch hipMemAllocPitch cudaMallocPitch cuMemAllocPitch ", {ALLOCATES, {"r", "q", "zwidth", "hheight"}, MEMORY_DEVICE}},
    {" hipMalloc3D cudaMalloc3D ", {ALLOCATES, {"R32", "zwidth", "hheight", "hdepth"}, MEMORY_DEVICE}},
    {" hipMallocManaged cudaMallocManaged cuMemAllocManaged ", {ALLOCATES, {"r", "b"}, MEMORY_MANAGED}},
    {" hipHostMalloc hipHostAlloc hipExtHostAlloc hipMallocHost hipMemAllocHost cudaMallocHost cudaHostAlloc cuMemAllocHost cuMemHostAlloc ", {ALLOCATES, {"r", "b"}, MEMORY_PINNED}},
    {" hipHostRegister cudaHostRegister cuMemHostRegister ", {ALLOCATES, {"opointer", "b"}, MEMORY_PINNED}},
    {" hipMemMap cuMemMap ", {ALLOCATES, {"opointer", "b"}, MEMORY_MAPPED}},
    {" hipMemUnmap cuMemUnmap ", {FREES, {"opointer", "b"}}},
    {" hipFree hipHostFree hipFreeHost hipHostUnregister cudaFree cudaFreeHost cudaHostUnregister cuMemFree cuMemFreeHost cuMemHostUnregister ", {FREES, {"opointer"}}},
    {" hipFreeAsync cudaFreeAsync cuMemFreeAsync ", {FREES, {"opointer", "s"}}},

    {" hipSetDevice cudaSetDevice ", {SETS_DEVICE, {"vdevice"}}},
    {" hipProfilerStart cudaProfilerStart cuProfilerStart ", {STARTS_PROFILER}},
    {" hipProfilerStop cudaProfilerStop cuProfilerStop ", {STOPS_PROFILER}},
};
// clang-format on

static const struct signature *signature_named(const char *name, size_t length, const char *version)
{
    char spaced[96];
    snprintf(spaced, sizeof spaced, " %.*s%.*s ", (int)length, name,
             *version ? 1 + (int)strcspn(version + 1, "_") : 0, version);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(known[i].names, spaced))
            return &known[i].signature;
    return NULL;
}

// The copies and fills that are not listed, and have no stream, use the default one.
const struct signature *signature_of(const char *name, bool *is_per_thread)
{
    static const struct signature plain, by_default = {LAUNCHES},
                                         somewhere = {LAUNCHES | HIDES_STREAM};
    *is_per_thread = strstr(name, "_ptsz") || strstr(name, "_ptds") || strstr(name, "_spt");
    name += strspn(name, "_");
    size_t length = strcspn(name, "_");
    const char *version = strstr(name, "_v");
    const struct signature *signature = version ? signature_named(name, length, version) : NULL;
    if (signature || (signature = signature_named(name, length, "")))
        return signature;
    bool copies = strstr(name, "Memcpy") || strstr(name, "Memset");
    if (strstr(name, "Graph") || !(copies || strstr(name, "Launch") || strstr(name, "_async_copy")))
        return &plain;
    return copies && !strstr(name, "Async") ? &by_default : &somewhere;
}

static uint64_t take_value(const char *arguments, size_t *offset, size_t size)
{
    uint64_t value = 0;
    *offset = ALIGN_UP(*offset, size) + size;
    memcpy(&value, arguments + *offset - size, size);
    return value;
}

static void read_shape(const char *memory, size_t *offset, size_t first, size_t count,
                       struct few_arguments *shown)
{
    static const char *const names[] = {ARG_SHAPE, "shared_bytes"};
    for (size_t i = first; i < first + count; i++)
        ADD(shown, names[i], ARGUMENT_UINT, take_value(memory, offset, 4));
}

static void keep_value(struct call_values *values, char type, uint64_t value)
{
    switch (type) {
    case 's':
        values->stream = value;
        break;
    case 'e':
        values->event = value;
        break;
    case 'o':
        values->object = value;
        break;
    case 't':
        values->to = value;
        break;
    case 'f':
        values->from = value;
        break;
    case 'b':
        values->bytes = value;
        break;
    case 'h':
        values->rows *= value;
        break;
    case 'v':
        values->number = (uint32_t)value;
        break;
    case 'k':
        values->copy_kind = (uint32_t)value;
        break;
    case 'q':
        values->pitch = (const uint64_t *)value;
        break;
    case 'R':
        values->pitch = value ? (const uint64_t *)value + 1 : NULL;
        __attribute__((fallthrough));
    case 'r':
        values->result = (const uint64_t *)value;
        break;
    default:
        break;
    }
}

struct call_values signature_read(const struct signature *signature, const char *arguments,
                                  bool copies_targets, struct few_arguments *shown)
{
    struct call_values values = {.rows = 1};
    size_t offset = 0;
    for (const char *const *parameter = signature->parameters; *parameter; parameter++) {
        char type = **parameter;
        const char *name = *parameter + 1;
        if (!arguments)
            return values;
        if (type == 'd') {
            read_shape(arguments, &offset, *name == 'g' ? 0 : 3, 3, shown);
            continue;
        }
        bool is_int = type == 'i' || type == 'v' || type == 'k',
             has_target = type == 'P' || type == 'R' || type == 'r' || type == 'q' || type == 'c';
        uint64_t value = take_value(arguments, &offset, is_int ? 4 : 8);
        if (has_target && copies_targets) {
            if (*name == '0')
                return values;
            offset += type == 'c' ? CONFIGURATION_BYTES : *name ? strtoul(name, NULL, 10) : 8;
        }
        if (type == 'c' && value) {
            read_shape((const char *)value, &(size_t){0}, 0, 7, shown);
            value = take_value((const char *)value, &(size_t){CONFIGURATION_STREAM_OFFSET}, 8);
            type = 's';
        }
        keep_value(&values, type, value);
        if (type == 's' || (type == 'e' && value))
            ADD(shown, type == 's' ? "stream" : "event", ARGUMENT_POINTER, value);
        else if (type == 'b')
            ADD(shown, ARG_BYTES, ARGUMENT_AMOUNT, value);
        else if (*name && !has_target)
            ADD(shown, name, is_int || type == 'z' || type == 'h' ? ARGUMENT_INT : ARGUMENT_POINTER,
                is_int ? (uint64_t)(int32_t)value : value);
    }
    values.is_complete = !(signature->effects & HIDES_STREAM);
    return values;
}
