// Traces through roctracer, of ROCm 5.3 and later.
#include "sources/rocm/tool/activity.h"
#include "sources/rocm/tool/exit_wait.h"

#define POOL_BYTES MIB
#define INTERFACE_VERSION 4
#define HSA_WORK_COPY 1

struct pool_properties {
    uint32_t mode;
    size_t bytes;
    void *allocate, *allocator_context;
    void (*take)(const char *begin, const char *end, void *context);
    void *context;
};

#define VENDOR_PREFIX "roctracer_"
// clang-format off
#define ROCTRACER_FUNCTIONS(X) \
    X(version_major, (void)) X(get_timestamp, (uint64_t *)) X(enable_domain_callback, (int, void *, void *)) \
    X(open_pool_expl, (const struct pool_properties *, void **)) X(flush_activity_expl, (void *)) \
    X(enable_domain_activity_expl, (int, void *)) X(enable_op_activity_expl, (int, uint32_t, void *)) \
    X(next_record, (const struct activity *, const struct activity **)) X(op_string, (void))
// clang-format on

static struct {
    ROCTRACER_FUNCTIONS(VENDOR_FIELD)
} vendor;
// Our own, so that the default one stays free for the program.
static void *pool;

static void on_records(const char *begin, const char *end, UNUSED void *context)
{
    int64_t offset_ns = clock_offset_ns(vendor.get_timestamp);
    for (const struct activity *activity = (const struct activity *)begin;
         (const char *)activity < end;) {
        activity_report(activity, offset_ns);
        if (vendor.next_record(activity, &activity) != 0)
            return;
    }
}

static void flush(void)
{
    vendor.flush_activity_expl(pool);
}

static void finish(void)
{
    exit_wait_through_hip(flush);
}

static void on_call(uint32_t domain, uint32_t id, const struct api_data *data, UNUSED void *context)
{
    if (data->phase) {
        stream_call_end(NULL, flush, finish);
        return;
    }
    const char *name =
        ((const char *(*)(uint32_t, uint32_t, uint32_t))(void *)vendor.op_string)(domain, id, 0);
    name = name ? name : "unknown call";
    if (domain == DOMAIN_HIP_API)
        activity_call_begin(id, name, data);
    else
        stream_call_begin(&hsa_api, name, NULL, data->correlation);
}

bool roctracer_start(void)
{
    static const char *const names[] = {"libroctracer64.so", "libroctracer64.so.4", NULL},
                             *const folders[] = {"./", NULL};
    void *library = library_open(names, "libamdhip64", folders);
    library = library ? library : library_open(names, "libhsa-runtime64", folders);
    const char *missing = NULL;
    if (!library)
        return false;
    ROCTRACER_FUNCTIONS(VENDOR_BIND)
    dlerror();
    if (missing || vendor.version_major() != INTERFACE_VERSION ||
        (!pool && vendor.open_pool_expl(
                      &(struct pool_properties){.bytes = POOL_BYTES, .take = on_records}, &pool)) ||
        vendor.enable_domain_activity_expl(DOMAIN_HIP_WORK, pool) ||
        vendor.enable_domain_callback(DOMAIN_HIP_API, (void *)on_call, NULL))
        return false;
    if (kymo_source_options()->gpu_hsa &&
        (vendor.enable_domain_callback(DOMAIN_HSA_API, (void *)on_call, NULL) ||
         vendor.enable_op_activity_expl(DOMAIN_HSA_WORK, HSA_WORK_COPY, pool)))
        kymo_source_note("HSA's calls were not traced: %s refused", "roctracer");
    return true;
}
