#include "sources/rocm/tool/back_ends.h"

#include <inttypes.h>

enum { WORK_KERNEL, WORK_COPY };
enum { COMMAND_READ = 0x11F3, COMMAND_WRITE, COMMAND_COPY, COMMAND_FILL = 0x1207 };

const struct stream_api hip_api_with_copies = {.category = NAME_HIP,
                                               .name = API_NAME,
                                               .copies_targets = true},
                        hsa_api = {.category = NAME_HSA, .name = API_NAME};

// Barriers are no work. HSA's own copies tell neither device nor size.
void activity_report(const struct activity *activity, int64_t offset_ns)
{
    if (activity->operation > WORK_COPY || !activity->start_ns ||
        (activity->domain != DOMAIN_HIP_WORK && activity->domain != DOMAIN_HSA_WORK))
        return;
    bool is_hip = activity->domain == DOMAIN_HIP_WORK,
         is_kernel = activity->operation == WORK_KERNEL;
    unsigned command = activity->command;
    const char *name = is_kernel
                           ? is_hip && activity->kernel_name ? activity->kernel_name : "kernel"
                       : command == COMMAND_READ  ? COPY_TO_HOST
                       : command == COMMAND_WRITE ? COPY_TO_DEVICE
                       : command == COMMAND_COPY  ? COPY_ON_DEVICE
                       : command == COMMAND_FILL  ? "fill"
                                                  : "copy";
    char device[32], queue[32];
    snprintf(device, sizeof device, is_hip ? "ROCm node %d" : "ROCm", activity->device);
    snprintf(queue, sizeof queue, is_hip ? "queue %" PRIu64 : "HSA", activity->queue);
    struct few_arguments arguments;
    arguments.count = 0;
    if (!is_kernel && is_hip)
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, activity->bytes);
    stream_report(
        (struct source_operation){.kind = is_kernel ? OPERATION_KERNEL : OPERATION_COPY,
                                  .name = name,
                                  .api = API_NAME,
                                  .device = device,
                                  .queue = queue,
                                  .duration_ns = excess(activity->end_ns, activity->start_ns)},
        activity->correlation, activity->start_ns + (uint64_t)offset_ns, &arguments);
}

void *hip_function(const char *name)
{
    char path[PATH_MAX];
    void *library = kymo_source_find_library("libamdhip64", path, sizeof path)
                        ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    void *function = library ? dlsym(library, name) : NULL;
    dlerror();
    return function;
}

void hip_drain(void)
{
    int (*count_devices)(int *) = (int (*)(int *))hip_function("hipGetDeviceCount");
    int (*set_device)(int) = (int (*)(int))hip_function("hipSetDevice");
    int (*synchronize)(void) = (int (*)(void))hip_function("hipDeviceSynchronize");
    int count = 0;
    streams_hide_calls(true);
    if (count_devices && set_device && synchronize && count_devices(&count) == 0)
        for (int device = 0; device < count; device++)
            if (set_device(device) == 0)
                synchronize();
    streams_hide_calls(false);
}

EXPORTED bool kymo_rocm_start(bool may_call_hip);
bool kymo_rocm_start(bool may_call_hip)
{
    if (*kymo_source_options()->gpu_counters)
        kymo_source_note("%s needs rocprofiler-sdk, which was not found", "--gpu-counters");
    return roctracer_start() || hip_tracer_start(may_call_hip);
}
