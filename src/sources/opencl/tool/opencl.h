// The little of OpenCL that the layer needs. Every argument is an integer or a pointer.
#pragma once
#include "sources/gpu/tool/queues.h"
#include "sources/opencl/tool/functions.h"

#define API_NAME "opencl"
#define MOST_WORDS 14

#define FUNCTION_NUMBER(name, ...) CL_##name,
enum { OPENCL_FUNCTIONS(FUNCTION_NUMBER) FUNCTION_COUNT };

enum {
    INVALID_VALUE = -30,
    PROFILING_INFO_NOT_AVAILABLE = -7,
    QUEUE_OUT_OF_ORDER = 1,
    QUEUE_PROFILING = 2,
    QUEUE_ON_DEVICE = 4,
    TOPOLOGY_IS_PCI = 1,
    MEM_ALLOC_HOST_PTR = 1 << 4,
    DEVICE_NAME = 0x102B,
    DEVICE_PARENT = 0x1042,
    DEVICE_UUID = 0x106A,
    CONTEXT_DEVICES = 0x1081,
    QUEUE_PROPERTIES = 0x1093,
    QUEUE_PROPERTIES_ARRAY = 0x1098,
    MEM_FLAGS = 0x1101,
    MEM_SIZE = 0x1102,
    MEM_CONTEXT = 0x1106,
    MEM_ASSOCIATED_OBJECT = 0x1107,
    IMAGE_ELEMENT_SIZE = 0x1111,
    KERNEL_FUNCTION_NAME = 0x1190,
    EVENT_COMMAND_QUEUE = 0x11D0,
    EVENT_REFERENCE_COUNT = 0x11D2,
    EVENT_STATUS = 0x11D3,
    PROFILING_QUEUED = 0x1280,
    PROFILING_START = 0x1282,
    PROFILING_END = 0x1283,
    DEVICE_TOPOLOGY_AMD = 0x4037,
    DEVICE_PCI_BUS_INFO = 0x410F,
};

// The next layer's, or the loader's.
extern void *const *target;

#define NEXT(name, ...) next_call(CL_##name, (const long[MOST_WORDS]){__VA_ARGS__})
// Asks one of the Get...Info functions for a variable.
#define ASK(name, object, what, variable) \
    ((int)NEXT(name, object, what, sizeof(variable), (long)&(variable)) == 0)

static inline long next_call(unsigned number, const long *w)
{
    return ((long (*)(long, long, long, long, long, long, long, long, long, long, long, long, long,
                      long))target[number])(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8],
                                            w[9], w[10], w[11], w[12], w[13]);
}
