// libkymo-cuda.so: the driver loads it as it starts, and it traces through CUPTI.
#include <stdlib.h>

#include "agent/api/runtime_api.h"
#include "sources/cuda/tool/cupti_layouts.h"
#include "sources/gpu/tool/library.h"
#include "sources/gpu/tool/streams.h"

#define API_NAME "cuda"
#define BUFFER_BYTES MIB

#define VENDOR_PREFIX "cupti"
// clang-format off
#define CUPTI_FUNCTIONS(X) \
    X(GetVersion, (uint32_t *)) X(GetTimestamp, (uint64_t *)) X(GetResultString, (int, const char **)) \
    X(Subscribe, (void **, void *, void *)) X(Unsubscribe, (void *)) X(EnableDomain, (uint32_t, void *, int)) \
    X(ActivityRegisterCallbacks, (void *, void *)) X(ActivityEnable, (int)) X(ActivityFlushAll, (uint32_t)) \
    X(ActivityGetNextRecord, (uint8_t *, size_t, void **)) X(ActivityGetNumDroppedRecords, (void *, uint32_t, size_t *))
// clang-format on

static struct {
    CUPTI_FUNCTIONS(VENDOR_FIELD)
} vendor;

static void report(struct source_operation operation, uint32_t device, uint32_t stream,
                   uint32_t correlation, uint64_t start_ns, struct few_arguments *arguments)
{
    char device_name[24], queue_name[24];
    snprintf(device_name, sizeof device_name, "CUDA %u", device);
    snprintf(queue_name, sizeof queue_name, "stream %u", stream);
    operation.api = API_NAME;
    operation.device = device_name;
    operation.queue = queue_name;
    stream_report(operation, correlation, start_ns, arguments);
}

// A forced flush gives unfinished records too, with no times.
static void take_activity(const void *record, int64_t offset_ns)
{
    static const char *const directions[] = {"copy",         COPY_TO_DEVICE, COPY_TO_HOST,
                                             COPY_TO_DEVICE, COPY_TO_HOST,   COPY_ON_DEVICE,
                                             COPY_ON_DEVICE, COPY_ON_DEVICE, COPY_ON_DEVICE,
                                             COPY_ON_HOST,   "peer to peer"};
    const struct kernel_activity *kernel = record;
    const struct copy_activity *copy = record;
    struct few_arguments arguments;
    arguments.count = 0;
    if (kernel->kind == ACTIVITY_KERNEL && kernel->start_ns && kernel->end_ns) {
        add_shape(&arguments, (const uint64_t[]){kernel->grid[0], kernel->grid[1], kernel->grid[2]},
                  (const uint64_t[]){kernel->block[0], kernel->block[1], kernel->block[2]});
        ADD(&arguments, "shared_bytes", ARGUMENT_UINT,
            kernel->static_shared_bytes + kernel->dynamic_shared_bytes);
        report((struct source_operation){.kind = OPERATION_KERNEL,
                                         .name = kernel->name ? kernel->name : "kernel",
                                         .duration_ns = excess(kernel->end_ns, kernel->start_ns)},
               kernel->device, kernel->stream, kernel->correlation,
               kernel->start_ns + (uint64_t)offset_ns, &arguments);
    } else if ((copy->kind == ACTIVITY_COPY || copy->kind == ACTIVITY_FILL ||
                copy->kind == ACTIVITY_PEER_COPY) &&
               copy->start_ns && copy->end_ns) {
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, copy->bytes);
        report(
            (struct source_operation){
                .kind = OPERATION_COPY,
                .name =
                    copy->kind == ACTIVITY_FILL
                        ? "fill"
                        : directions[copy->direction < COUNT_OF(directions) ? copy->direction : 0],
                .duration_ns = excess(copy->end_ns, copy->start_ns)},
            copy->device, copy->stream,
            copy->kind == ACTIVITY_PEER_COPY ? copy->peer_correlation : copy->correlation,
            copy->start_ns + (uint64_t)offset_ns, &arguments);
    }
}

static void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *size = (*buffer = malloc(BUFFER_BYTES)) ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void on_buffer_full(void *context, uint32_t stream, uint8_t *buffer, UNUSED size_t size,
                           size_t used)
{
    int64_t offset_ns = clock_offset_ns(vendor.GetTimestamp);
    for (void *record = NULL; vendor.ActivityGetNextRecord(buffer, used, &record) == 0;)
        take_activity(record, offset_ns);
    size_t dropped = 0;
    if (vendor.ActivityGetNumDroppedRecords(context, stream, &dropped) == 0 && dropped)
        kymo_source_count(FAILURE_DEVICE_DROPPED);
    free(buffer);
}

static void flush(void)
{
    vendor.ActivityFlushAll(0);
}

static void finish(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*synchronize)(void) = driver ? (int (*)(void))dlsym(driver, "cuCtxSynchronize") : NULL;
    streams_hide_calls(true);
    if (synchronize)
        synchronize();
    vendor.ActivityFlushAll(FLUSH_FORCED);
    streams_hide_calls(false);
}

static void on_call(UNUSED void *context, int domain, UNUSED uint32_t id,
                    const struct api_event *event)
{
    static const struct stream_api api = {.category = NAME_CUDA, .name = API_NAME};
    if (domain != DOMAIN_DRIVER && domain != DOMAIN_RUNTIME)
        return;
    if (!event->is_exit) {
        stream_call_begin(&api, event->name, event->arguments, event->correlation);
        return;
    }
    // A few of the runtime's calls return something else, and those have no effects.
    bool returns_status = event->result && !strstr(event->name, "GetError") &&
                          !strstr(event->name, "ChannelDesc") && *event->name != '_';
    stream_call_end(returns_status ? event->result : NULL, flush, finish);
}

static int subscribe(void)
{
    static const int kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_FILL, ACTIVITY_PEER_COPY};
    void *subscriber = NULL;
    int status = vendor.Subscribe(&subscriber, (void *)on_call, NULL);
    if (status)
        return status;
    status = vendor.ActivityRegisterCallbacks((void *)on_buffer_wanted, (void *)on_buffer_full);
    for (size_t i = 0; !status && i < COUNT_OF(kinds); i++)
        status = vendor.ActivityEnable(kinds[i]);
    for (int domain = DOMAIN_DRIVER; !status && domain <= DOMAIN_RUNTIME; domain++)
        status = vendor.EnableDomain(1, subscriber, domain);
    if (status)
        vendor.Unsubscribe(subscriber);
    return status;
}

static void *open_cupti(void)
{
    static const char *const names[] = {"libcupti.so", "libcupti.so.13", "libcupti.so.12", NULL},
                             *const folders[] = {"./",
                                                 "../extras/CUPTI/lib64/",
                                                 "../../../extras/CUPTI/lib64/",
                                                 "../../cuda_cupti/lib/",
                                                 "",
                                                 "/usr/local/cuda/lib64/",
                                                 "/usr/local/cuda/extras/CUPTI/lib64/",
                                                 NULL};
    return library_open(names, "libcudart", folders);
}

EXPORTED int InitializeInjection(void);
int InitializeInjection(void)
{
    static bool has_begun;
    if (EXCHANGE(has_begun, true))
        return 1;
    void *library = open_cupti();
    const char *missing = NULL, *reason = "an unknown error";
    uint32_t version = 0;
    int status = 0;
    if (library) {
        CUPTI_FUNCTIONS(VENDOR_BIND)
    }
    if (!library)
        kymo_source_runtime_untraced(
            RUNTIME_CUDA, "%s was not found; put its folder on LD_LIBRARY_PATH", "libcupti");
    else if (missing)
        kymo_source_runtime_untraced(RUNTIME_CUDA, "this CUPTI has no %s", missing);
    else if (vendor.GetVersion(&version) != 0 || version < OLDEST_CUPTI || version > NEWEST_CUPTI)
        kymo_source_runtime_untraced(
            RUNTIME_CUDA, "this version of CUPTI is not known, only those of %s", "CUDA 10 to 13");
    else if ((status = subscribe()))
        vendor.GetResultString(status, &reason);
    else
        kymo_source_runtime_traced(RUNTIME_CUDA);
    if (status)
        kymo_source_runtime_untraced(RUNTIME_CUDA, "CUPTI answered %s", reason);
    return 1;
}
