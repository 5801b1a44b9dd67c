// Chooses among the three back ends: rocprofiler-sdk, which comes as a runtime registers its
// functions; else roctracer; else HIP's own callback. If none will do, a note says why.
#include <errno.h>

#include "agent/api/runtime_api.h"
#include "sources/rocm/tool/activity.h"
#include "sources/rocm/tool/sdk.h"
#include "sources/rocm/tool/sdk_start.h"

#define NO_TOOLS 1 // rocprofiler-register's answer

// The older two share one callback in HIP with every other tracer.
static bool has_callback, program_has_callback;
static bool has_registered;
static __thread bool is_taking_callback;

static bool is_loaded(const char *library)
{
    char name[2];
    return kymo_source_find_library(library, name, sizeof name);
}

static bool is_traced(void)
{
    return LOAD(sdk.is_running) || LOAD(has_callback);
}

// Leaves HIP's version at 0 if it could not be told.
static void start_older_back_end(bool may_call_hip, int *version)
{
    static bool is_busy;
    bool has_hip = is_loaded("libamdhip64");
    if (program_has_callback || !(has_hip || kymo_source_options()->gpu_hsa) ||
        EXCHANGE(is_busy, true))
        return;
    is_taking_callback = true;
    bool has_started = !is_traced() && roctracer_start();
    if (!has_started && has_hip)
        *version = hip_tracer_version(may_call_hip);
    // Asking HIP for its version may have started the SDK.
    if (has_started || (!is_traced() && hip_tracer_start(*version))) {
        STORE(has_callback, true);
        kymo_source_runtime_traced(RUNTIME_ROCM);
        if (*kymo_source_options()->gpu_counters)
            kymo_source_note("--gpu-counters were not read: %s", sdk.why_not);
    }
    is_taking_callback = false;
    STORE(is_busy, false);
}

static void explain(int version)
{
    char reason[sizeof sdk.why_not + 192], older[160];
    if (program_has_callback)
        snprintf(older, sizeof older,
                 "the program uses HIP's one callback for a tracer of its own");
    else if (!is_loaded("libamdhip64"))
        snprintf(older, sizeof older, "nothing else sees the kernels of a program without HIP");
    else if (!version)
        snprintf(older, sizeof older,
                 "there is no usable roctracer, and HIP's version is not known");
    else
        snprintf(older, sizeof older,
                 "there is no usable roctracer, and HIP %d.%d cannot be traced without one (only "
                 "%s can)",
                 version / 100, version % 100, HIP_TRACER_VERSIONS);
    snprintf(reason, sizeof reason, "%s; %s", sdk.why_not, older);
    kymo_source_runtime_untraced(RUNTIME_ROCM, "%s", reason);
}

static bool reach(enum rocm_stage stage)
{
    bool may_call_hip = stage == ROCM_CALLED || stage == ROCM_WAS_RUN,
         is_running = stage == ROCM_RUNS || stage == ROCM_WAS_RUN;
    bool may_register = !LOAD(has_registered) && is_loaded("librocprofiler-register");
    if (is_traced() || (may_register && !is_running))
        return is_traced();
    int version = 0, error = errno;
    if (may_register)
        sdk_explain(stage == ROCM_WAS_RUN ? "the runtime had started before kymo attached, which "
                                            "is too late for rocprofiler-sdk"
                                          : "the runtime did not register with rocprofiler-sdk",
                    "");
    start_older_back_end(may_call_hip, &version);
    // AMD's OpenCL runs on HSA, and has a back end of its own.
    bool is_opencl = is_loaded("libamdocl") && !is_loaded("libamdhip64");
    bool is_final = may_call_hip && (version || program_has_callback);
    if (!is_traced() && (is_final || (is_running && !is_opencl)))
        explain(version);
    errno = error;
    return is_traced() || is_final;
}

// The tables of HIP's compiler come before main, and so before a program can start a tool of its
// own. kymo needs only these two.
static void register_tables(const char *path, const struct rocm_tables *tables, int status)
{
    if (!text_equal(tables->name, "hip") && !text_equal(tables->name, "hsa"))
        return;
    int version = 0, error = errno;
    bool is_free = status == NO_TOOLS;
    // A program that has loaded the SDK may want it later, and all but the newest start only once.
    if (is_free && !is_traced() && is_loaded(SDK_LIBRARY) && !*kymo_source_options()->gpu_counters)
        start_older_back_end(false, &version);
    if (is_free && !LOAD(has_callback) && !(is_loaded("libamdocl") && !is_loaded("libamdhip64")))
        sdk_give_tables(path, tables);
    else if (!is_free && !sdk.library)
        sdk_explain("rocprofiler-sdk had been started without kymo", "");
    STORE(has_registered, true);
    reach(ROCM_STARTS);
    errno = error;
}

static void enter_sdk(const char *path, const struct rocm_tables *tables)
{
    sdk_enter(path, tables, !LOAD(has_callback));
}

static void take_callback(void)
{
    if (!is_taking_callback && !EXCHANGE(program_has_callback, true) && LOAD(has_callback))
        kymo_source_note("ROCm was traced only until the program started a tracer of its own, such "
                         "as PyTorch's profiler; with %s the two can run together",
                         "rocprofiler-sdk");
}

static void call_per_thread(void)
{
    if (LOAD(has_callback))
        activity_next_call_is_per_thread();
}

EXPORTED extern const struct rocm_events kymo_rocm_events;
const struct rocm_events kymo_rocm_events = {.reach = reach,
                                             .register_tables = register_tables,
                                             .enter_sdk = enter_sdk,
                                             .leave_sdk = sdk_leave,
                                             .miss_allocations = activity_miss_allocations,
                                             .take_callback = take_callback,
                                             .call_per_thread = call_per_thread};
