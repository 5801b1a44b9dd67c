// libkymo-cuda.so: the driver loads it as it starts, and it follows CUDA's calls through CUPTI.
#include "agent/api/runtime_api.h"
#include "bare/text.h"
#include "sources/cuda/tool/activities.h"
#include "sources/cuda/tool/driver.h"
#include "sources/cuda/tool/records.h"
#include "sources/cuda/tool/sharing.h"
#include "sources/gpu/tool/streams.h"

enum role { PLAIN, RUNS_KERNELS, COPIES, FILLS, USES_UNIFIED, RESETS_DEVICE, GIVES_NO_STATUS };

static struct call {
    enum role role;
    const char *name; // NULL if the one that comes with the call will do
} calls[DOMAIN_RUNTIME + 1][CALLBACK_IDS];

// Frameworks make several of these for each launch, and each takes less time than its callbacks.
static bool is_trivial(const char *name)
{
    static const char listed[] =
        " cudaGetDevice cudaGetLastError cudaPeekAtLastError cudaGetErrorName cudaGetErrorString"
        " cudaStreamIsCapturing cudaStreamGetCaptureInfo cuStreamIsCapturing cuStreamGetCaptureInfo"
        " cuCtxGetCurrent cuCtxGetDevice cuDevicePrimaryCtxGetState cuGetProcAddress"
        " cuKernelGetAttribute cuKernelGetFunction cuKernelGetName ";
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %.*s ", (int)strcspn(name, "_"), name);
    return text_after(name, "__") ? !strstr(name, "Launch") : strstr(listed, spaced) != NULL;
}

static enum role role_of(const char *name)
{
    if (strstr(name, "ChannelDesc_v") && strstr(name, "Create"))
        return GIVES_NO_STATUS;
    if (strstr(name, "LaunchKernel") || strstr(name, "LaunchCooperative") ||
        strstr(name, "GraphLaunch"))
        return RUNS_KERNELS;
    if (strstr(name, "Graph"))
        return PLAIN;
    if (strstr(name, "Memcpy") || strstr(name, "Memset"))
        return strstr(name, "Memcpy") ? COPIES : FILLS;
    if (strstr(name, "llocManaged") || strstr(name, "MemPrefetch") || strstr(name, "MemAdvise"))
        return USES_UNIFIED;
    return text_after(name, "cudaDeviceReset") || text_after(name, "cuCtxDestroy") ||
                   text_after(name, "cuDevicePrimaryCtxReset")
               ? RESETS_DEVICE
               : PLAIN;
}

static bool wants(int domain, uint32_t id, const char *name)
{
    // CUDA 13 changed the parameters of these, and only CUPTI's name tells the two apart.
    bool needs_version = strstr(name, "BatchAsync") && strstr(name, "_v12");
    calls[domain][id] = (struct call){role_of(name), needs_version ? name : NULL};
    return !is_trivial(name);
}

// By its number, since a new context may get the address of an old one.
static void use_context(const struct api_event *event)
{
    static __thread struct known {
        uint32_t id;
        const struct device *device;
    } recent[16];
    struct known *known = &recent[event->context_id % COUNT_OF(recent)];
    if (UNLIKELY(known->id != event->context_id || !known->device))
        *known = (struct known){event->context_id, device_of_context(event->context)};
    stream_use_context((uint64_t)event->context_id + 1, known->device);
}

static void after_success(enum role role, const struct api_event *event)
{
    static const struct {
        int kind;
        const char *name;
    } work[] = {[RUNS_KERNELS] = {ACTIVITY_KERNEL, "kernels"},
                [COPIES] = {ACTIVITY_COPY, "copies"},
                [FILLS] = {ACTIVITY_FILL, "fills"}};
    static bool is_done[USES_UNIFIED + 1];
    if (role == PLAIN || role > USES_UNIFIED || LOAD(is_done[role]) ||
        (role != USES_UNIFIED && LIKELY(activities_include(work[role].kind))) ||
        EXCHANGE(is_done[role], true))
        return;
    // Recording unified memory has a price, which other programs need not pay.
    if (role == USES_UNIFIED)
        sharing_add_unified(event->context);
    else
        kymo_source_note("CUDA's %s are missing from the time in which the program used CUPTI "
                         "itself and did not ask for them",
                         work[role].name);
}

static void on_call(int domain, uint32_t id, const struct api_event *event)
{
    static const struct stream_api api = {.category = NAME_CUDA, .name = API_NAME};
    enum role role = calls[domain][id].role;
    if (event->context)
        use_context(event);
    if (!event->is_exit) {
        if (UNLIKELY(role == RESETS_DEVICE))
            sharing_flush();
        const char *name = calls[domain][id].name;
        stream_call_begin(&api, name ? name : event->name, event->arguments, event->correlation);
        return;
    }
    const int *status = role == GIVES_NO_STATUS ? NULL : event->result;
    stream_call_end(status, sharing_flush, sharing_finish);
    if (status && !*status)
        after_success(role, event);
}

EXPORTED int InitializeInjection(void);
int InitializeInjection(void)
{
    static const struct tracer tracer = {.wants = wants, .on_call = on_call};
    static bool has_begun;
    if (EXCHANGE(has_begun, true))
        return 1;
    struct refusal refusal = sharing_start(&tracer);
    if (refusal.reason)
        kymo_source_runtime_untraced(RUNTIME_CUDA, refusal.reason, refusal.detail);
    else
        kymo_source_runtime_traced(RUNTIME_CUDA);
    return 1;
}
