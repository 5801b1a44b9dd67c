// Traces through HIP's own callback, a private interface. A wrong size for its structure would
// corrupt the caller's stack, so only known versions are served.
#include <stdlib.h>
#include <time.h>

#include "bare/sys.h"
#include "sources/rocm/tool/activity.h"
#include "sources/rocm/tool/exit_wait.h"

#define ACCEPT 0
#define DECLINE (-1)
#define NOTICE ((void *)1)

static const struct {
    int first, last; // 100 * major + minor
    size_t data_bytes;
} known_versions[] = {{507, 507, 840}, {600, 604, 1520}};

struct phase_callbacks {
    uint64_t unused[2];
    void (*enter)(uint32_t id, struct api_data *data), (*exit)(uint32_t id, struct api_data *data);
};

static size_t data_bytes;
static const char *(*api_name)(uint32_t id);

static void on_enter(uint32_t id, struct api_data *data)
{
    activity_call_begin(id, api_name(id), data);
}

static void finish(void)
{
    exit_wait_through_hip(NULL);
}

static void on_exit_of_call(UNUSED uint32_t id, UNUSED struct api_data *data)
{
    stream_call_end(NULL, NULL, finish);
}

static int read_boot_clock(uint64_t *ns)
{
    struct timespec now;
    int status = clock_gettime(CLOCK_BOOTTIME, &now);
    *ns = timespec_to_ns(now);
    return status;
}

static int on_event(uint32_t domain, UNUSED uint32_t id, void *data)
{
    static uint64_t last_correlation;
    if (domain == DOMAIN_HIP_WORK && data && data != NOTICE)
        activity_report(data, clock_offset_ns(read_boot_clock));
    if (domain != DOMAIN_HIP_API || !data)
        return domain == DOMAIN_HIP_WORK ? ACCEPT : DECLINE;
    ((struct api_data *)data)->correlation = FETCH_ADD(last_correlation, 1) + 1;
    *(struct phase_callbacks *)((char *)data + data_bytes) =
        (struct phase_callbacks){.unused = {0}, .enter = on_enter, .exit = on_exit_of_call};
    return ACCEPT;
}

// Asking HIP would start it, maybe before the program has forked or chosen its devices.
static int version_in_file_name(void)
{
    char path[PATH_MAX], real[PATH_MAX], *rest;
    const char *numbers =
        kymo_source_find_library("libamdhip64", path, sizeof path) && realpath(path, real)
            ? text_after(text_base_name(real), "libamdhip64.so.")
            : NULL;
    long major = numbers ? strtol(numbers, &rest, 10) : 0;
    return major && *rest == '.' ? (int)(major * 100 + strtol(rest + 1, NULL, 10)) : 0;
}

int hip_tracer_version(bool may_call_hip)
{
    int version = version_in_file_name();
    int (*get_version)(int *) =
        !version && may_call_hip ? (int (*)(int *))hip_function("hipRuntimeGetVersion") : NULL;
    streams_hide_calls(true);
    if (get_version && get_version(&version) == 0)
        version /= 100000;
    streams_hide_calls(false);
    return version;
}

bool hip_tracer_start(int version)
{
    for (size_t i = 0; i < COUNT_OF(known_versions); i++)
        if (version >= known_versions[i].first && version <= known_versions[i].last)
            data_bytes = known_versions[i].data_bytes;
    if (!data_bytes)
        return false;
    void (*set_callback)(void *) = (void (*)(void *))hip_function("hipRegisterTracerCallback");
    api_name = (const char *(*)(uint32_t))hip_function("hipApiName");
    if (api_name && set_callback)
        set_callback((void *)on_event);
    return api_name && set_callback;
}
