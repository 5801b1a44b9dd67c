// Stands in for rocprofiler-register and rocprofiler-sdk, in the version that a variable gives.
#include <dlfcn.h>
#include <stdlib.h>

#include "hip.h"

enum { CPU = 11, GPU = 22, WAVES = 5 };

struct by_value {
    uint64_t words[21];
};

static uint32_t version;
static void (*on_call[16])(struct by_value, uint64_t *, void *),
    (*on_records)(uint64_t, uint64_t, void **, size_t, void *, uint64_t);
static void (*on_dispatch)(struct by_value, uint64_t *, uint64_t *, void *),
    (*on_values)(struct by_value, void *, size_t, uint64_t, void *);
static struct {
    size_t size;
    int (*initialize)(void *, void *);
    void (*finalize)(void *);
} * client;
static uint64_t records[16][24], headers[16][2];
static size_t record_count;

static void tell(uint32_t kind, uint32_t id, uint32_t phase, uint64_t correlation,
                 const void *payload)
{
    struct by_value record = {{0, 0, correlation}};
    size_t at = version < 10000 ? 32 : 40;
    PUT(&record, at, uint32_t, kind);
    PUT(&record, at + 4, uint32_t, id);
    PUT(&record, at + 8, uint32_t, phase);
    PUT(&record, at + 16, uint64_t, (uintptr_t)payload);
    if (on_call[kind])
        on_call[kind](record, &(uint64_t){0}, NULL);
}

// HSA is called inside each launch, and the work carries that call's number.
static void call(uint32_t id, int is_exit, uint64_t correlation, const uint64_t *plain,
                 const uint64_t *with_copies)
{
    uint64_t payload[1 + ARGUMENT_WORDS] = {sizeof payload};
    memcpy(payload + 1, plain ? plain : with_copies, ARGUMENT_WORDS * sizeof *plain);
    tell(5, id, 1 + (uint32_t)is_exit, correlation, payload);
    for (uint32_t phase = 1; id == HIP_LAUNCH && !is_exit && phase <= 2; phase++)
        tell(1, 0, phase, correlation + 100, payload);
}

static void count(const uint64_t *record)
{
    struct by_value data = {0};
    uint64_t configuration = 0, values[10] = {WAVES};
    size_t stride = version < 600 ? 32 : 40;
    memcpy((char *)&data + (version < 500 ? 24 : 40), record + 7, 128);
    PUT(values, 8, double, 10);
    PUT(values, stride, uint64_t, WAVES);
    PUT(values, stride + 8, double, 6);
    on_dispatch(data, &configuration, NULL, NULL);
    if (configuration)
        on_values(data, values, 2, 0, NULL);
}

static void work(const struct work *done)
{
    uint64_t *record = records[record_count], kernel = done->correlation;
    char symbol[64] = "";
    memcpy(record,
           (const uint64_t[]){sizeof *records, 0,
                              done->correlation + (done->kernel && on_call[1] ? 100 : 0), 0, 0,
                              done->start_ns, done->end_ns, GPU, CPU, done->bytes},
           80);
    PUT(record, 12, uint32_t, 2);
    if (done->kernel) {
        memcpy(stpncpy(symbol, done->kernel, 32), ".kd", 4);
        tell(10, 2, 1, 0, (const uint64_t[]){64, kernel, 0, (uintptr_t)symbol});
        memcpy(record + 8, (const uint64_t[]){GPU, done->queue, kernel, kernel}, 32);
        memcpy(record + 12, (const uint32_t[]){0, 512, 64, 1, 1, 512, 2, 1}, 32);
    }
    if (done->kernel && on_dispatch)
        count(record);
    headers[record_count][0] = 1 | (uint64_t)(done->kernel ? 11 : 10) << 32;
    headers[record_count++][1] = (uintptr_t)record;
}

int rocprofiler_flush_buffer(void)
{
    void *list[16];
    for (size_t i = 0; i < record_count; i++)
        list[i] = headers[i];
    on_records(1, 1, list, record_count, NULL, 0);
    record_count = 0;
    return 0;
}

static void finish(void)
{
    client->finalize(NULL);
}

void pretended_registration(void)
{
    const char *tools = getenv("ROCP_TOOL_LIBRARIES"), *text = getenv("PRETENDED_VERSION");
    void *tool = tools ? dlopen(tools, RTLD_NOW) : NULL;
    void *(*configure)(uint32_t, const char *, uint32_t, void *) =
        tool ? dlsym(tool, "rocprofiler_configure") : NULL;
    version = text ? (uint32_t)strtol(text, NULL, 10) : 0;
    client = configure ? configure(version, text, 0, (uint64_t[3]){0}) : NULL;
    if (client && client->initialize(NULL, NULL) == 0)
        atexit(finish);
}

#define SUCCEEDS(name, parameters, ...) \
    int rocprofiler_##name parameters   \
    {                                   \
        __VA_ARGS__;                    \
        return 0;                       \
    }
#define IGNORED __attribute__((unused))
#define WORD IGNORED uint64_t

static const char *operation_name(int kind, uint32_t id)
{
    return kind == 5 ? hipApiName(id) : "hsa_signal_store_screlease";
}

static void list_devices(int (*take)(int, void **, size_t, void *))
{
    uint64_t cpu[37] = {296, CPU, 1},
             gpu[37] = {296, GPU, 2, [33] = (uintptr_t) "Pretended", [35] = 1};
    take(1, (void *[]){cpu, gpu}, 2, NULL);
}

// clang-format off
SUCCEEDS(create_context, (uint64_t *context), *context = 1)
SUCCEEDS(start_context, (void), pretended_tracer = (struct tracer){call, work})
SUCCEEDS(get_timestamp, (uint64_t *ns), *ns = clock_ns(CLOCK_BOOTTIME))
SUCCEEDS(configure_callback_tracing_service, (WORD context, int kind, WORD ids, WORD size, void *callback), on_call[kind] = callback)
SUCCEEDS(create_buffer, (WORD context, WORD size, WORD mark, WORD policy, void *callback, WORD own, uint64_t *id), on_records = callback, *id = 1)
SUCCEEDS(configure_buffer_tracing_service, (void), (void)0)
SUCCEEDS(query_callback_tracing_kind_operation_name, (int kind, uint32_t id, const char **name), *name = operation_name(kind, id))
SUCCEEDS(query_available_agents, (WORD layout, void *take), list_devices(take))
SUCCEEDS(iterate_agent_supported_counters, (uint64_t device, int (*take)(uint64_t, uint64_t *, size_t, void *), void *own), take(device, (uint64_t[]){WAVES, 6}, 2, own))
SUCCEEDS(query_counter_info, (uint64_t id, WORD layout, const char **info), info[1] = id == WAVES ? "SQ_WAVES" : "OTHER")
SUCCEEDS(query_record_counter_id, (uint64_t instance, uint64_t *id), *id = instance)
SUCCEEDS(create_profile_config, (WORD device, WORD ids, size_t size, uint64_t *configuration), *configuration = size)
SUCCEEDS(configure_callback_dispatch_counting_service, (WORD context, void *dispatch, WORD own, void *values), on_dispatch = dispatch, on_values = values)
// clang-format on
