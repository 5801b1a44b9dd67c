#include "sources/rocm/tool/activity.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_CALL_IDS 1024

enum { WORK_KERNEL, WORK_COPY };

static struct stream_api api = {.category = NAME_HIP,
                                .name = API_NAME,
                                .copies_targets = true,
                                .why_no_migrations = "that needs rocprofiler-sdk 1.0, of ROCm 7",
                                .device_numbered = hip_device};
static __thread bool is_per_thread;

void activity_miss_allocations(void)
{
    api.missed_allocations = true;
}

void activity_next_call_is_per_thread(void)
{
    is_per_thread = true;
}

static const char *per_thread_name(uint32_t id, const char *name)
{
    static char *names[MAX_CALL_IDS];
    if (id >= MAX_CALL_IDS)
        return name;
    char *known = LOAD(names[id]), *made;
    if (known || asprintf(&made, "%s_spt", name) < 0)
        return known ? known : name;
    if (!COMPARE_SWAP(names[id], known, made))
        free(made);
    return LOAD(names[id]);
}

void activity_call_begin(uint32_t id, const char *name, const struct api_data *data)
{
    name = is_per_thread ? per_thread_name(id, name) : name;
    is_per_thread = false;
    stream_call_begin(&api, name, data->arguments, data->correlation);
}

// HIP uses OpenCL's numbers for commands.
static const char *copy_name(uint32_t command)
{
    enum { READ = 0x11F3, WRITE, COPY, READ_RECT = 0x1201, WRITE_RECT, COPY_RECT, FILL = 0x1207 };
    return command == READ || command == READ_RECT     ? COPY_TO_HOST
           : command == WRITE || command == WRITE_RECT ? COPY_TO_DEVICE
           : command == COPY || command == COPY_RECT   ? COPY_ON_DEVICE
           : command == FILL                           ? "fill"
                                                       : "copy";
}

// Barriers are no work. HSA's own copies tell neither device nor size.
void activity_report(const struct activity *activity, int64_t offset_ns)
{
    bool is_hip = activity->domain == DOMAIN_HIP_WORK,
         is_kernel = activity->operation == WORK_KERNEL;
    if (activity->operation > WORK_COPY || (!is_hip && activity->domain != DOMAIN_HSA_WORK))
        return;
    if (!activity->start_ns || activity->end_ns < activity->start_ns) {
        stream_report_untimed(activity->correlation);
        return;
    }
    const char *kernel = is_kernel && is_hip ? activity->kernel_name : NULL;
    const struct device *device = is_hip ? node_device((unsigned)activity->node, NULL) : NULL;
    char queue[32];
    snprintf(queue, sizeof queue, is_hip ? "queue %" PRIu64 : "HSA", activity->queue);
    struct few_arguments arguments;
    arguments.count = 0;
    if (!is_kernel && is_hip)
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, activity->bytes);
    stream_report((struct source_operation){.kind = is_kernel ? OPERATION_KERNEL : OPERATION_COPY,
                                            .name = kernel      ? kernel
                                                    : is_kernel ? "kernel"
                                                                : copy_name(activity->command),
                                            .api = API_NAME,
                                            .device = device ? device->name : "ROCm",
                                            .device_id = device ? device->id : NULL,
                                            .queue = queue,
                                            .duration_ns = activity->end_ns - activity->start_ns},
                  activity->correlation, activity->start_ns + (uint64_t)offset_ns, &arguments);
}
