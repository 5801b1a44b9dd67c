// Traces through HIP's own callback, a private interface. A wrong size for its structure would
// corrupt the caller's stack, so only known versions are served.
#include <stdlib.h>
#include <time.h>

#include "bare/sys.h"
#include "sources/rocm/tool/back_ends.h"

#define ACCEPT 0
#define DECLINE (-1)
#define NOTICE ((void *)1)

static const struct {
    int major, minor;
    size_t data_bytes;
} known_versions[] = {{5, 7, 840}, {6, 3, 1520}, {6, 4, 1520}};

struct phase_callbacks {
    uint64_t unused[2];
    void (*enter)(uint32_t id, struct api_data *data), (*exit)(uint32_t id, struct api_data *data);
};

static size_t data_bytes;
static const char *(*api_name)(uint32_t id);

static void on_enter(uint32_t id, struct api_data *data)
{
    stream_call_begin(&hip_api_with_copies, api_name(id), data->arguments, data->correlation);
}

static void on_exit_of_call(UNUSED uint32_t id, UNUSED struct api_data *data)
{
    stream_call_end(NULL, NULL, hip_drain);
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

bool hip_tracer_start(bool may_call_hip)
{
    int (*get_version)(int *) = (int (*)(int *))hip_function("hipRuntimeGetVersion");
    void (*set_callback)(void *) = (void (*)(void *))hip_function("hipRegisterTracerCallback");
    int version = version_in_file_name();
    if (!get_version || (!version && !may_call_hip))
        return false;
    if (!version && get_version(&version) == 0)
        version /= 100000;
    for (size_t i = 0; i < COUNT_OF(known_versions); i++)
        data_bytes = version == known_versions[i].major * 100 + known_versions[i].minor
                         ? known_versions[i].data_bytes
                         : data_bytes;
    api_name = (const char *(*)(uint32_t))hip_function("hipApiName");
    char text[32];
    snprintf(text, sizeof text, "%d.%d", version / 100, version % 100);
    if (data_bytes && api_name && set_callback)
        set_callback((void *)on_event);
    else
        kymo_source_note("HIP %s was not traced: without rocprofiler-sdk or roctracer, only 5.7, "
                         "6.3 and 6.4 are known to be safe",
                         text);
    return true;
}
