// Stands in for rocprofiler-sdk, in the version that a variable gives. It finds its tools, changes
// the environment, waits at exit and aborts as AMD's does. Only one tool may use its services.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include "hip.h"

enum { AGENT = 20, CPU = AGENT, WAVES = 5, LOCKED = 16 };
enum { HALF_MIGRATION = 25, HALF_FAULT, DROPPED = 29, MIGRATION, FAULT, KINDS };

// The payload of a call of HIP: its size, a union of arguments, and one of results.
#define MOST_BLIT_BYTES 1000
#define PAYLOAD_WORDS (1 + 13 + 3)

struct by_value {
    uint64_t words[21];
};

typedef const struct client {
    size_t size;
    int (*initialize)(void *, void *);
    void (*finalize)(void *);
} * configurer(uint32_t version, const char *text, uint32_t priority, void *id);

static configurer *tools[8];
static const struct client *clients[8];
static size_t tool_count;
static int init_status, fini_status;
static bool is_started, is_recorded[KINDS];
static void (*on_call[16])(struct by_value, uint64_t *, void *),
    (*on_records)(uint64_t, uint64_t, void **, size_t, void *, uint64_t);
static void (*on_dispatch)(struct by_value, uint64_t *, uint64_t *, void *),
    (*on_values)(struct by_value, void *, size_t, uint64_t, void *);
static uint64_t records[MAX_WORK][24], headers[MAX_WORK][2];
static size_t record_count;
static const char *(*hip_name)(uint32_t id);
static struct hsa_core hsa;
static int64_t active_kernels;
static __thread uint64_t correlation;

// Not by getenv.
static const char *variable(const char *name)
{
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, name, strlen(name)) == 0 && (*entry)[strlen(name)] == '=')
            return *entry + strlen(name) + 1;
    return NULL;
}

static uint32_t version(void)
{
    const char *text = variable("PRETENDED_VERSION");
    return text ? (uint32_t)strtol(text, NULL, 10) : 10000;
}

static void die(const char *why, const char *name)
{
    fprintf(stderr, "%s %s\n", why, name);
    abort();
}

static void tell(uint32_t kind, uint32_t id, uint32_t phase, const void *payload, uint64_t *slot)
{
    struct by_value record = {{0, 0, correlation}};
    size_t at = version() < 10000 ? 32 : 40;
    PUT(&record, at, uint32_t, kind);
    PUT(&record, at + 4, uint32_t, id);
    PUT(&record, at + 8, uint32_t, phase);
    PUT(&record, at + 16, uint64_t, (uintptr_t)payload);
    if (is_started && on_call[kind])
        on_call[kind](record, slot, NULL);
}

static void correlate(void)
{
    static uint64_t last;
    correlation = __atomic_add_fetch(&last, 1, __ATOMIC_SEQ_CST);
}

static uint64_t enter(uint32_t id, const uint64_t *arguments)
{
    uint64_t payload[PAYLOAD_WORDS] = {sizeof payload}, slot = 0;
    memcpy(payload + 1, arguments, ARGUMENT_WORDS * sizeof *arguments);
    correlate();
    tell(5, id, 1, payload, &slot);
    return slot;
}

static void leave(uint32_t id, uint64_t slot, int status)
{
    uint64_t payload[PAYLOAD_WORDS] = {sizeof payload, [PAYLOAD_WORDS - 3] = (unsigned)status};
    tell(5, id, 2, payload, &slot);
}

static void count(const uint64_t *record)
{
    struct by_value data = {0};
    uint64_t configuration = 0, values[10] = {WAVES};
    size_t stride = version() < 600 ? 32 : 40;
    memcpy((char *)&data + (version() < 500 ? 24 : 40), record + 7, 128);
    PUT(values, 8, double, 10);
    PUT(values, stride, uint64_t, WAVES);
    PUT(values, stride + 8, double, 6);
    on_dispatch(data, &configuration, NULL, NULL);
    if (configuration)
        on_values(data, values, 2, 0, NULL);
}

static uint64_t *add_record(uint32_t kind, uint32_t operation, const uint64_t fields[8])
{
    uint64_t *record = records[record_count];
    memset(record, 0, sizeof *records);
    record[0] = sizeof *records;
    record[1] = kind | (uint64_t)operation << 32;
    memcpy(record + 2, fields, 8 * sizeof *fields);
    headers[record_count][0] = 1 | (uint64_t)kind << 32;
    headers[record_count][1] = (uintptr_t)record;
    record_count += is_started && is_recorded[kind];
    return record;
}

// The GPU faults and takes two pages; then the host takes one back. The driver drops three events.
static void page(const struct work *work)
{
    uint64_t at = work->managed, gpu = AGENT + work->node, ns = work->start_ns;
    add_record(HALF_FAULT, 1, (uint64_t[8]){ns, 0, gpu, at});
    if (is_recorded[HALF_FAULT])
        add_record(FAULT, 0, (uint64_t[8]){ns, ns + 5000, 0, gpu, at});
    if (is_recorded[HALF_MIGRATION]) {
        add_record(MIGRATION, 1, (uint64_t[8]){ns, ns + 3000, 0, at, at + 8192, CPU, gpu});
        add_record(MIGRATION, 2, (uint64_t[8]){ns + 6000, ns + 8000, 0, at, at + 4096, gpu, CPU});
    }
    add_record(DROPPED, 0, (uint64_t[8]){ns, UINT64_C(3) << 32});
}

// With HSA's calls traced, a kernel carries the number of one of those. One without times has no
// record. HIP does a small copy with a kernel, which is all that the SDK sees of it.
static void submit(const struct work *given)
{
    static uint64_t kernel;
    struct work done = *given, *work = &done;
    if (!work->kernel && work->bytes <= MOST_BLIT_BYTES)
        work->kernel = "__amd_rocclr_copyBuffer";
    uint64_t gpu = AGENT + work->node, slot = 0;
    char symbol[64] = "";
    if (work->kernel && on_call[1])
        correlate();
    for (uint32_t phase = 1; work->kernel && phase <= 2; phase++)
        tell(1, 0, phase, (const uint64_t[PAYLOAD_WORDS]){0}, &slot);
    active_kernels += work->is_stuck && is_recorded[11];
    if (work->is_stuck || !work->start_ns)
        return;
    uint64_t *record = add_record(
        work->kernel ? 11 : 10, 2,
        (uint64_t[8]){correlation, 0, 0, work->start_ns, work->end_ns, gpu, CPU, work->bytes});
    if (!work->kernel)
        return;
    kernel++;
    memcpy(stpncpy(symbol, work->kernel, 32), ".kd", 4);
    tell(10, 2, 1, (const uint64_t[]){64, kernel, 0, (uintptr_t)symbol}, &slot);
    memcpy(record + 8, (const uint64_t[]){gpu, work->queue, kernel, kernel}, 32);
    memcpy(record + 12, (const uint32_t[]){0, 512, 64, 1, 1, 512, 2, 1}, 32);
    if (on_dispatch)
        count(record);
    if (work->managed)
        page(work);
}

int rocprofiler_flush_buffer(void)
{
    void *list[MAX_WORK];
    for (size_t i = 0; i < record_count; i++)
        list[i] = headers[i];
    on_records(1, 1, list, record_count, NULL, 0);
    record_count = 0;
    return 0;
}

static void add_tool(void *function)
{
    for (size_t i = 0; i < tool_count; i++)
        function = (void *)tools[i] == function ? NULL : function;
    if (function)
        tools[tool_count++] = (configurer *)function;
}

static void add_listed_tool(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        die("error dlopening", path);
    add_tool(dlsym(library, "rocprofiler_configure"));
}

// What follows a list's last colon is dropped.
static void find_tools(void)
{
    const char *list = variable("ROCP_TOOL_LIBRARIES");
    char *copy = strdup(list ? list : ""), *rest = copy;
    if (*copy && !strchr(copy, ':'))
        add_listed_tool(copy);
    for (char *path; (path = strsep(&rest, ":")) && rest;)
        if (*path)
            add_listed_tool(path);
    free(copy);
    void *linked = dlsym(RTLD_DEFAULT, "rocprofiler_configure");
    add_tool(linked);
    const struct link_map *map = NULL;
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &map);
    while (linked && version() >= 500 && (map = map->l_next)) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        add_tool(library ? dlsym(library, "rocprofiler_configure") : NULL);
    }
}

static void finalize(void)
{
    fini_status = -1;
    if (hsa.wait_relaxed)
        hsa.wait_relaxed(&active_kernels, 0, 0, UINT64_MAX, 1);
    for (size_t i = 0; i < tool_count; i++)
        if (clients[i])
            clients[i]->finalize(NULL);
    is_started = false;
    fini_status = 1;
}

static void initialize(void)
{
    if (init_status)
        return;
    init_status = -1;
    atexit(finalize);
    find_tools();
    for (uint32_t i = 0; i < tool_count; i++)
        clients[i] = tools[i](version(), "pretended", i, (uint64_t[3]){0});
    for (size_t i = 0; i < tool_count; i++)
        if (clients[i])
            clients[i]->initialize(NULL, NULL);
    init_status = 1;
}

__attribute__((constructor)) static void start_logging(void)
{
    setenv("GLOG_minloglevel", "1", true);
    setenv("GLOG_v", "0", true);
}

int rocprofiler_force_configure(void *function)
{
    if (init_status)
        return LOCKED;
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", true);
    add_tool(function);
    initialize();
    return 0;
}

#define WORD __attribute__((unused)) uint64_t

int rocprofiler_set_api_table(const char *name, WORD library_version, WORD instance, void **tables)
{
    initialize();
    if (strcmp(name, "hip") == 0) {
        struct hip_table *table = *tables;
        *table = (struct hip_table){hip_name = table->name, enter, leave};
    } else if (strcmp(name, "hsa") == 0) {
        struct hsa_table *table = *tables;
        setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", false);
        hsa = *table->core;
        table->submit = submit;
    }
    return 0;
}

int rocprofiler_configure_buffer_tracing_service(WORD context, int kind)
{
    if (kind >= HALF_MIGRATION && access("/dev/kfd", R_OK | W_OK) != 0)
        die("Error opening KFD handle @", "/dev/kfd");
    is_recorded[kind] = init_status < 0;
    return init_status < 0 ? 0 : LOCKED;
}

int rocprofiler_query_buffer_tracing_kind_name(int kind, const char **name)
{
    static const char *const names[KINDS] = {[HALF_MIGRATION] = "KFD_EVENT_PAGE_MIGRATE",
                                             [HALF_FAULT] = "KFD_EVENT_PAGE_FAULT",
                                             [DROPPED] = "KFD_EVENT_DROPPED_EVENTS",
                                             [MIGRATION] = "KFD_PAGE_MIGRATE",
                                             [FAULT] = "KFD_PAGE_FAULT"};
    if (kind >= (version() < 10000 ? 16 : KINDS))
        return 1;
    *name = names[kind] ? names[kind] : "OTHER";
    return 0;
}

static void list_agents(int (*take)(int, void **, size_t, void *))
{
    uint64_t agents[3][37] = {{296, CPU, 1}};
    for (uint64_t node = 1; node <= 2; node++)
        memcpy(agents[node],
               (uint64_t[37]){296, AGENT + node, 2, [33] = (uintptr_t) "Pretended", [35] = node},
               sizeof *agents);
    take(1, (void *[]){agents[0], agents[1], agents[2]}, 3, NULL);
}

#define SUCCEEDS(name, parameters, ...) \
    int rocprofiler_##name parameters   \
    {                                   \
        __VA_ARGS__;                    \
        return 0;                       \
    }

// clang-format off
SUCCEEDS(get_version, (uint32_t *major, uint32_t *minor, uint32_t *patch), *major = version() / 10000, *minor = version() / 100 % 100, *patch = 0)
SUCCEEDS(is_initialized, (int *status), *status = init_status)
SUCCEEDS(is_finalized, (int *status), *status = fini_status)
SUCCEEDS(create_context, (uint64_t *context), *context = 1)
SUCCEEDS(start_context, (void), is_started = true)
SUCCEEDS(get_timestamp, (uint64_t *ns), *ns = boot_clock_ns())
SUCCEEDS(configure_callback_tracing_service, (WORD context, int kind, WORD ids, WORD size, void *callback), on_call[kind] = callback)
SUCCEEDS(create_buffer, (WORD context, WORD size, WORD mark, WORD policy, void *callback, WORD own, uint64_t *id), on_records = callback, *id = 1)
SUCCEEDS(query_callback_tracing_kind_operation_name, (int kind, uint32_t id, const char **name), *name = kind == 5 ? hip_name(id) : "hsa_signal_store_screlease")
SUCCEEDS(query_available_agents, (WORD layout, void *take), list_agents(take))
SUCCEEDS(iterate_agent_supported_counters, (uint64_t device, int (*take)(uint64_t, uint64_t *, size_t, void *), void *own), take(device, (uint64_t[]){WAVES, 6}, 2, own))
SUCCEEDS(query_counter_info, (uint64_t id, WORD layout, const char **info), info[1] = id == WAVES ? "SQ_WAVES" : "OTHER")
SUCCEEDS(query_record_counter_id, (uint64_t instance, uint64_t *id), *id = instance)
SUCCEEDS(create_profile_config, (WORD device, WORD ids, size_t size, uint64_t *configuration), *configuration = size)
SUCCEEDS(configure_callback_dispatch_counting_service, (WORD context, void *dispatch, WORD own, void *values), on_dispatch = dispatch, on_values = values)
// clang-format on
