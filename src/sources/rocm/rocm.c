// Without rocprofiler-sdk, nothing in ROCm loads a tool. So ours is started before main or, if HIP
// is loaded later, from the calls that programs begin with.
#include "agent/api/source_api.h"
#include "agent/patching/hook.h"
#include "agent/session.h"
#include "sources/tools/tools.h"

#define FOR_GPU .wanted = (&agent.options.gpu)
#define IN_HIP .modules = "libamdhip64\0", FOR_GPU

// Gives false if it must be called again later.
typedef bool starter(bool may_call_hip);

static bool is_started;

static NOINLINE void start(bool may_call_hip)
{
    char name[2];
    if (!session_alive() ||
        (!kymo_source_find_library("libamdhip64", name, sizeof name) &&
         !kymo_source_find_library("libhsa-runtime64", name, sizeof name)) ||
        EXCHANGE(is_started, true) || rocm_has_sdk())
        return;
    starter *function = (starter *)tool_load("libkymo-rocm.so", "kymo_rocm_start");
    if (!function)
        kymo_source_note("ROCm was not traced: %s cannot be loaded", "libkymo-rocm.so");
    else if (!function(may_call_hip))
        STORE(is_started, false);
}

// Tail calls, so that the program's backtraces show no frame of ours.
#define STARTS(function, may_call_hip, ...)                                                    \
    HOOK(long, function, (long a, long b, long c, long d, long e, long f, long g),             \
         .is_optional = true, __VA_ARGS__)                                                     \
    {                                                                                          \
        if (UNLIKELY(!is_started))                                                             \
            start(may_call_hip);                                                               \
        return ((long (*)(long, long, long, long, long, long, long))hook_##function.original)( \
            a, b, c, d, e, f, g);                                                              \
    }
#define FIRST_CALL(function) STARTS(function, true, IN_HIP)

// clang-format off
STARTS(__libc_start_main, false, IN_LIBC, FOR_GPU) STARTS(__hipRegisterFatBinary, false, IN_HIP)
STARTS(hsa_init, false, .modules = "libhsa-runtime64\0", FOR_GPU)
FIRST_CALL(hipInit) FIRST_CALL(hipGetDeviceCount) FIRST_CALL(hipGetDevice) FIRST_CALL(hipSetDevice) FIRST_CALL(hipDeviceGet)
FIRST_CALL(hipMalloc) FIRST_CALL(hipHostMalloc) FIRST_CALL(hipFree) FIRST_CALL(hipStreamCreate) FIRST_CALL(hipDeviceSynchronize)
    // clang-format on
