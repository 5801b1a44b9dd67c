// Traces through rocprofiler-sdk, of ROCm 6.2 and later.
#include "sources/rocm/tool/sdk.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "agent/api/runtime_api.h"
#include "sources/rocm/tool/exit_wait.h"
#include "sources/rocm/tool/sdk_start.h"

#define OLDEST_VERSION 400
#define NEWEST_VERSION 19999
#define FIRST_WITH_ANCESTOR 10000
#define BUFFER_BYTES MIB
#define DESCRIPTOR_SUFFIX ".kd"
// A union of all that HIP returns, which ends the payload of a call.
#define RESULT_BYTES 24

enum { CALLS_HSA_CORE = 1, CALLS_HSA_AMD = 2, CALLS_HIP = 5, CALLS_CODE_OBJECT = 10 };
enum { RECORDS_COPY = 10, RECORDS_DISPATCH = 11, CATEGORY_TRACING = 1, POLICY_LOSSLESS = 2 };
enum { PHASE_ENTER = 1, KERNEL_REGISTERED = 2, DEVICE_GPU = 2 };

// From 1.0 on there is one more word before the event.
struct call_record {
    uint64_t context, tid, correlation, external, rest[4];
};

struct call_event {
    uint32_t kind, operation, phase;
    const uint64_t *payload; // its size, and then its fields
};

struct record_header {
    uint32_t category, kind;
    const struct work_record *payload;
};

struct work_record {
    uint64_t size;
    uint32_t kind, operation;
    uint64_t correlation, external, tid, start_ns, end_ns;
    union {
        struct dispatch_info dispatch;
        struct {
            uint64_t to_device, from_device, bytes;
        };
    };
};

struct sdk sdk = {.why_not = "rocprofiler-sdk is not installed beside the runtime"};
static struct {
    SDK_FUNCTIONS(VENDOR_FIELD)
} vendor;
static struct stream_api hip_api = {
    .category = NAME_HIP, .name = API_NAME, .device_numbered = hip_device};
static uint64_t buffer;
// A forked child gets a copy of the buffer, and the SDK flushes that at its exit.
static uint64_t forked_ns;

// Kernels are numbered as they are loaded.
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;
static char **kernel_names;
static size_t kernel_room;

static void name_kernel(uint64_t kernel, const char *symbol)
{
    size_t size = strlen(symbol), suffix = strlen(DESCRIPTOR_SUFFIX);
    pthread_mutex_lock(&names_lock);
    char **more = kernel >= kernel_room && kernel < UINT32_MAX
                      ? reallocarray(kernel_names, 2 * kernel + 1, sizeof *more)
                      : NULL;
    if (more) {
        memset(more + kernel_room, 0, (2 * kernel + 1 - kernel_room) * sizeof *more);
        kernel_names = more;
        kernel_room = 2 * kernel + 1;
    }
    if (kernel < kernel_room && !kernel_names[kernel])
        kernel_names[kernel] =
            strndup(symbol, size > suffix && text_equal(symbol + size - suffix, DESCRIPTOR_SUFFIX)
                                ? size - suffix
                                : size);
    pthread_mutex_unlock(&names_lock);
}

const char *sdk_kernel_name(uint64_t kernel)
{
    pthread_mutex_lock(&names_lock);
    const char *name = kernel < kernel_room ? kernel_names[kernel] : NULL;
    pthread_mutex_unlock(&names_lock);
    return name ? name : "kernel";
}

const struct device *sdk_device(uint64_t id)
{
    for (size_t i = 0; i < sdk.device_count; i++)
        if (sdk.devices[i].id == id)
            return sdk.devices[i].device;
    return NULL;
}

// HIP does fills, small copies and those within a device with kernels of its own. NULL for others.
static const char *blit_name(const char *kernel)
{
    const char *rest = text_after(kernel, "__amd_rocclr_");
    return !rest                      ? NULL
           : text_after(rest, "copy") ? "copy"
           : text_after(rest, "fill") ? "fill"
                                      : NULL;
}

static void take_work(const struct work_record *record, bool is_kernel, int64_t offset_ns)
{
    static const char *const directions[] = {"copy", COPY_ON_HOST, COPY_TO_DEVICE, COPY_TO_HOST,
                                             COPY_ON_DEVICE};
    if (!record->start_ns || record->end_ns < record->start_ns) {
        stream_report_untimed(record->correlation);
        return;
    }
    if (record->end_ns + (uint64_t)offset_ns < forked_ns)
        return;
    const struct device *device =
        sdk_device(is_kernel ? record->dispatch.device : record->to_device);
    device = device || is_kernel ? device : sdk_device(record->from_device);
    struct source_operation operation = {
        .kind = OPERATION_COPY,
        .name = directions[record->operation < COUNT_OF(directions) ? record->operation : 0],
        .api = API_NAME,
        .device = device ? device->name : "ROCm",
        .device_id = device ? device->id : NULL,
        .queue = "copies",
        .duration_ns = record->end_ns - record->start_ns};
    struct few_arguments arguments;
    arguments.count = 0;
    char queue[32];
    if (is_kernel) {
        const struct dispatch_info *info = &record->dispatch;
        uint64_t groups[3], group_size[3];
        for (size_t i = 0; i < 3; i++) {
            group_size[i] = MAX(info->group_size[i], 1);
            groups[i] = (info->items[i] + group_size[i] - 1) / group_size[i];
        }
        add_shape(&arguments, groups, group_size);
        ADD(&arguments, "shared_bytes", ARGUMENT_UINT, info->shared_bytes);
        ADD(&arguments, "dispatch", ARGUMENT_UINT, info->dispatch);
        snprintf(queue, sizeof queue, "queue %" PRIu64, info->queue);
        operation.kind = OPERATION_KERNEL;
        operation.name = sdk_kernel_name(info->kernel);
        operation.queue = queue;
    } else {
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, record->bytes);
    }
    uint64_t start_ns = record->start_ns + (uint64_t)offset_ns;
    const char *blit = is_kernel ? blit_name(operation.name) : NULL;
    operation.name = blit ? blit : operation.name;
    if (blit)
        stream_report_blit(operation, record->correlation, start_ns);
    else
        stream_report(operation, record->correlation, start_ns, &arguments);
}

static void on_records(UNUSED uint64_t context, UNUSED uint64_t id,
                       const struct record_header *const *headers, size_t count, UNUSED void *own,
                       uint64_t dropped)
{
    static uint64_t dropped_before;
    int64_t offset_ns = clock_offset_ns(vendor.get_timestamp);
    for (size_t i = 0; i < count; i++) {
        const struct record_header *header = headers[i];
        bool is_kernel = header->kind == RECORDS_DISPATCH;
        if (header->category != CATEGORY_TRACING)
            continue;
        if (!is_kernel && header->kind != RECORDS_COPY)
            sdk_paging_take(header->kind, header->payload, offset_ns);
        else if (header->payload->size >=
                 (is_kernel ? sizeof *header->payload
                            : offsetof(struct work_record, bytes) + sizeof(uint64_t)))
            take_work(header->payload, is_kernel, offset_ns);
    }
    if (dropped > dropped_before)
        stream_report_dropped(dropped - EXCHANGE(dropped_before, dropped));
}

static void flush(void)
{
    if (buffer)
        vendor.flush_buffer(buffer);
}

static void finish(void)
{
    exit_wait_for_records(flush);
}

// NULL for the few calls that return something else, and for hipProfilerStart and hipProfilerStop,
// which always fail.
static const int *status_of(const char *name, const uint64_t *payload)
{
    static const char *const others[] = {"hipGetError",          "hipApiName",
                                         "hipKernelNameRef",     "hipCreateChannelDesc",
                                         "hipGetStreamDeviceId", "hipProfilerSt"};
    if (!name || *payload <= RESULT_BYTES)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_after(name, others[i]))
            return NULL;
    return (const int *)((const char *)payload + *payload - RESULT_BYTES);
}

static void on_call(struct call_record record, const char **name, UNUSED void *own)
{
    struct call_event event;
    memcpy(&event, &record.rest[sdk.version >= FIRST_WITH_ANCESTOR], sizeof event);
    if (event.kind == CALLS_CODE_OBJECT) {
        if (event.operation == KERNEL_REGISTERED && event.phase == PHASE_ENTER && event.payload[3])
            name_kernel(event.payload[1], (const char *)event.payload[3]);
        return;
    }
    // The name is found by a search, and its slot lasts until the call's end.
    if (event.phase == PHASE_ENTER) {
        *name = NULL;
        vendor.query_callback_tracing_kind_operation_name((int)event.kind, event.operation, name,
                                                          NULL);
        stream_call_begin(event.kind == CALLS_HIP ? &hip_api : &hsa_api,
                          *name ? *name : "unknown call",
                          event.kind == CALLS_HIP ? event.payload + 1 : NULL, record.correlation);
        return;
    }
    stream_call_end(event.kind == CALLS_HIP ? status_of(*name, event.payload) : NULL, flush,
                    finish);
}

static int on_devices(UNUSED int version, const struct sdk_agent *const *agents, size_t count,
                      UNUSED void *own)
{
    for (size_t i = 0; i < count && sdk.device_count < MAX_DEVICES; i++)
        if (agents[i]->type == DEVICE_GPU)
            sdk.devices[sdk.device_count++] =
                (struct known_device){.id = agents[i]->id,
                                      .node = agents[i]->node,
                                      .device = node_device(agents[i]->node, agents[i]->product)};
    return 0;
}

static bool subscribe(uint32_t kind)
{
    return vendor.configure_buffer_tracing_service(sdk.context, (int)kind, NULL, 0, buffer) == 0;
}

static void begin_child(void)
{
    forked_ns = host_now_ns();
}

static int initialize(UNUSED void *finalizer, UNUSED void *own)
{
    static const int calls[] = {CALLS_HIP, CALLS_CODE_OBJECT, CALLS_HSA_CORE, CALLS_HSA_AMD};
    vendor.query_available_agents(1, (void *)on_devices, offsetof(struct sdk_agent, logical_node),
                                  NULL);
    int status = vendor.create_context(&sdk.context);
    for (size_t i = 0; !status && i < COUNT_OF(calls) - (kymo_source_options()->gpu_hsa ? 0 : 2);
         i++)
        status = vendor.configure_callback_tracing_service(sdk.context, calls[i], NULL, 0,
                                                           (void *)on_call, NULL);
    status = status ? status
                    : vendor.create_buffer(sdk.context, BUFFER_BYTES, BUFFER_BYTES / 2,
                                           POLICY_LOSSLESS, (void *)on_records, NULL, &buffer);
    for (int kind = RECORDS_COPY; !status && kind <= RECORDS_DISPATCH; kind++)
        status = vendor.configure_buffer_tracing_service(sdk.context, kind, NULL, 0, buffer);
    if (!status && *kymo_source_options()->gpu_counters)
        sdk_counters_start();
    if (!status)
        hip_api.why_no_migrations = sdk_paging_start(subscribe);
    status = status ? status : vendor.start_context(sdk.context);
    const char *(*describe)(int) =
        status ? (const char *(*)(int))dlsym(sdk.library, VENDOR_PREFIX "get_status_string") : NULL;
    if (status) {
        sdk_explain("rocprofiler-sdk answered %s",
                    describe && describe(status) ? describe(status) : "with an error");
        return -1;
    }
    pthread_atfork(NULL, NULL, begin_child);
    STORE(sdk.is_running, true);
    kymo_source_runtime_traced(RUNTIME_ROCM);
    return 0;
}

void sdk_explain(const char *reason, const char *detail)
{
    const char *place = strstr(reason, "%s");
    snprintf(sdk.why_not, sizeof sdk.why_not, "%.*s%s%s", (int)strcspn(reason, "%"), reason,
             place ? detail : "", place ? place + 2 : "");
}

bool sdk_accepts_version(uint32_t version)
{
    if (version >= OLDEST_VERSION && version <= NEWEST_VERSION)
        return true;
    char text[32];
    snprintf(text, sizeof text, "%u.%u", version / 10000, version / 100 % 100);
    sdk_explain("rocprofiler-sdk %s is not known, only 0.4 to 1.x", text);
    return false;
}

// Any SDK that searches the loaded libraries finds this, also one that kymo has not asked.
EXPORTED const void *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority,
                                           const char **client);
const void *rocprofiler_configure(uint32_t version, UNUSED const char *text,
                                  UNUSED uint32_t priority, const char **client)
{
    static struct {
        size_t size;
        void *initialize, *finalize, *own;
    } result = {.size = sizeof result, .initialize = initialize, .finalize = flush};
    void *library = sdk.library;
    const char *missing = NULL;
    sdk_restore_tool_list();
    if (!library || sdk.version || !sdk_accepts_version(version))
        return NULL;
    SDK_FUNCTIONS(VENDOR_BIND)
    if (missing) {
        sdk_explain("this rocprofiler-sdk lacks %s", missing);
        return NULL;
    }
    sdk.version = version;
    client[version >= FIRST_WITH_ANCESTOR] = "kymo";
    return &result;
}
