// ROCm is told of no tool through the environment, which rocprofiler-sdk reads without getenv. So
// these hooks load ours, and tell it how far the runtimes have come.
#include "agent/api/runtime_api.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "sources/gpu/runtimes.h"
#include "sources/rocm/events.h"
#include "sources/tools/tools.h"

#define FOR_GPU .wanted = (&agent.options.gpu)
#define HIP_MODULES .modules = "libamdhip64\0"
#define IN_HSA .modules = "libhsa-runtime64\0", FOR_GPU
#define IN_SDK .modules = "librocprofiler-sdk\0", FOR_GPU, .is_optional = true
#define IN_ROCTRACER .modules = "libroctracer64\0", FOR_GPU
#define TOOL_LIBRARY "libkymo-rocm.so"

enum { ROCTRACER_HIP_WORK = 2, ROCTRACER_HIP_CALLS };

static const struct rocm_events *loaded_tool;
static bool is_settled;

// NULL if it cannot be loaded.
static NOINLINE const struct rocm_events *tool(void)
{
    static bool has_failed;
    if (LOAD(loaded_tool) || has_failed || !session_alive())
        return LOAD(loaded_tool);
    const struct rocm_events *events = tool_load(TOOL_LIBRARY, "kymo_rocm_events");
    has_failed = !events;
    if (events && !agent.arguments)
        events->miss_allocations();
    if (events)
        STORE(loaded_tool, events);
    else
        kymo_source_runtime_untraced(RUNTIME_ROCM, "%s cannot be loaded", TOOL_LIBRARY);
    return events;
}

#define TELL(event, ...)                           \
    do {                                           \
        if (tool())                                \
            LOAD(loaded_tool)->event(__VA_ARGS__); \
    } while (0)

static NOINLINE void reach(enum rocm_stage stage)
{
    char name[2];
    if (session_alive() && (kymo_source_find_library("libamdhip64", name, sizeof name) ||
                            kymo_source_find_library("libhsa-runtime64", name, sizeof name)))
        STORE(is_settled, !tool() || tool()->reach(stage));
}

// A new attach has to say again why nothing is traced.
static void unsettle(void)
{
    STORE(is_settled, false);
}

ON(session_start, unsettle, &agent.options.gpu);

#define REACHES(function, stage, ...) \
    BEFORE(function, UNLIKELY(!is_settled) ? reach(stage) : (void)0, __VA_ARGS__)
#define FIRST_CALL(function) REACHES(function, ROCM_CALLED, HIP_MODULES, FOR_GPU)
#define LAUNCH(function) \
    REACHES(function, ROCM_WAS_RUN, HIP_MODULES, .wanted = &gpu_library_is_older)
#define PER_THREAD(function)                                                                    \
    BEFORE(function##_spt, loaded_tool ? loaded_tool->call_per_thread() : (void)0, HIP_MODULES, \
           FOR_GPU)

static NOINLINE void take_roctracer(long domain)
{
    if ((int)domain == ROCTRACER_HIP_WORK || (int)domain == ROCTRACER_HIP_CALLS)
        TELL(take_callback, );
}

#define TAKES_ROCTRACER(function) BEFORE(roctracer_##function, take_roctracer(a), IN_ROCTRACER)

// clang-format off
REACHES(__libc_start_main, ROCM_LOADED, IN_LIBC, FOR_GPU) REACHES(__hipRegisterFatBinary, ROCM_LOADED, HIP_MODULES, FOR_GPU)
REACHES(hsa_init, ROCM_LOADED, IN_HSA) REACHES(hsa_queue_create, ROCM_RUNS, IN_HSA)
FIRST_CALL(hipInit) FIRST_CALL(hipGetDeviceCount) FIRST_CALL(hipGetDevice) FIRST_CALL(hipSetDevice) FIRST_CALL(hipDeviceGet)
FIRST_CALL(hipMalloc) FIRST_CALL(hipHostMalloc) FIRST_CALL(hipFree) FIRST_CALL(hipStreamCreate) FIRST_CALL(hipDeviceSynchronize)
LAUNCH(hipLaunchKernel) LAUNCH(hipModuleLaunchKernel) LAUNCH(hipExtModuleLaunchKernel) LAUNCH(hipExtLaunchKernel) LAUNCH(hipGraphLaunch)

PER_THREAD(hipLaunchKernel) PER_THREAD(hipLaunchCooperativeKernel) PER_THREAD(hipGraphLaunch) PER_THREAD(hipEventRecord)
PER_THREAD(hipMemcpy) PER_THREAD(hipMemcpyAsync) PER_THREAD(hipMemcpy2D) PER_THREAD(hipMemcpy2DAsync) PER_THREAD(hipMemcpy3D) PER_THREAD(hipMemcpy3DAsync)
PER_THREAD(hipMemcpyToSymbol) PER_THREAD(hipMemcpyToSymbolAsync) PER_THREAD(hipMemcpyFromSymbol) PER_THREAD(hipMemcpyFromSymbolAsync)
PER_THREAD(hipMemset) PER_THREAD(hipMemsetAsync) PER_THREAD(hipMemset2DAsync) PER_THREAD(hipMemset3DAsync)
PER_THREAD(hipStreamSynchronize) PER_THREAD(hipStreamWaitEvent) PER_THREAD(hipStreamBeginCapture) PER_THREAD(hipStreamEndCapture)

BEFORE(hipRegisterTracerCallback, TELL(take_callback, ), HIP_MODULES, FOR_GPU)
TAKES_ROCTRACER(enable_domain_callback) TAKES_ROCTRACER(enable_op_callback) TAKES_ROCTRACER(enable_domain_activity)
TAKES_ROCTRACER(enable_domain_activity_expl) TAKES_ROCTRACER(enable_op_activity) TAKES_ROCTRACER(enable_op_activity_expl)
    // clang-format on

    HOOK_EVERY_COPY(rocprofiler_register_library_api_table, .modules = "librocprofiler-register\0",
                    FOR_GPU)
{
    struct rocm_tables tables = {.name = (const char *)call->a,
                                 .version = (uint32_t)call->c,
                                 .tables = (void **)call->d,
                                 .count = (uint64_t)call->e};
    long status = hook_call_original(call);
    TELL(register_tables, call->copy->module->name, &tables, (int)status);
    return status;
}

static long call_sdk(const struct hook_call *call, const struct rocm_tables *tables)
{
    TELL(enter_sdk, call->copy->module->name, tables);
    long status = hook_call_original(call);
    TELL(leave_sdk, tables, (int)status);
    return status;
}

HOOK_EVERY_COPY(rocprofiler_force_configure, IN_SDK)
{
    return call_sdk(call, NULL);
}

HOOK_EVERY_COPY(rocprofiler_set_api_table, IN_SDK)
{
    return call_sdk(call, &(struct rocm_tables){.name = (const char *)call->a,
                                                .version = (uint64_t)call->b,
                                                .tables = (void **)call->d,
                                                .count = (uint64_t)call->e});
}
