// Hardware counters for each dispatch. They become a mark that is named after the kernel.
#include "sources/rocm/tool/sdk.h"

#define MAX_COUNTERS_EACH 16
#define FIRST_WITH_TIMES 500
#define FIRST_WITH_WIDE_VALUES 600
#define DISPATCH_WORDS 21

// Passed by value; 0.4's is shorter.
struct dispatch_data {
    uint64_t words[DISPATCH_WORDS];
};

struct counter_value {
    uint64_t instance;
    double value;
};

// clang-format off
#define COUNTER_FUNCTIONS(X) \
    X(iterate_agent_supported_counters, (uint64_t, void *, void *)) X(query_counter_info, (uint64_t, int, void *)) \
    X(query_record_counter_id, (uint64_t, uint64_t *))
// clang-format on

static struct {
    COUNTER_FUNCTIONS(VENDOR_FIELD)
} vendor;

static struct counter_set {
    bool is_ready;
    uint64_t configuration;
    size_t count;
    uint64_t ids[MAX_COUNTERS_EACH];
    const char *names[MAX_COUNTERS_EACH];
} sets[MAX_DEVICES];

static bool is_listed(const char *list, const char *name)
{
    for (size_t size; *list; list += size + (list[size] != 0))
        if ((size = strcspn(list, ", ")) == strlen(name) && strncmp(list, name, size) == 0)
            return true;
    return false;
}

static int on_supported(UNUSED uint64_t device, const uint64_t *ids, size_t count,
                        struct counter_set *set)
{
    for (size_t i = 0; i < count && set->count < MAX_COUNTERS_EACH; i++) {
        struct {
            uint64_t id;
            const char *name;
            uint64_t rest[30];
        } info = {0};
        if (vendor.query_counter_info(ids[i], 1, &info) != 0 || !info.name ||
            !is_listed(kymo_source_options()->gpu_counters, info.name))
            continue;
        set->ids[set->count] = ids[i];
        set->names[set->count++] = info.name;
    }
    return 0;
}

static const struct dispatch_info *info_of(const struct dispatch_data *data)
{
    return (const struct dispatch_info *)&data->words[sdk.version < FIRST_WITH_TIMES ? 3 : 5];
}

static const struct counter_set *set_for(const struct dispatch_info *info)
{
    for (size_t i = 0; i < sdk.device_count; i++)
        if (sdk.devices[i].id == info->device && sets[i].is_ready)
            return &sets[i];
    return NULL;
}

static void on_dispatch(struct dispatch_data data, uint64_t *configuration, UNUSED uint64_t *slot,
                        UNUSED void *own)
{
    const struct counter_set *set = set_for(info_of(&data));
    if (set)
        *configuration = set->configuration;
}

// There is a value for each instance of the hardware.
static void on_values(struct dispatch_data data, const char *values, size_t count,
                      UNUSED uint64_t slot, UNUSED void *own)
{
    const struct dispatch_info *info = info_of(&data);
    const struct counter_set *set = set_for(info);
    double sums[MAX_COUNTERS_EACH] = {0};
    for (size_t i = 0; set && i < count; i++) {
        const struct counter_value *value =
            (const struct counter_value *)(values +
                                           i * (sdk.version < FIRST_WITH_WIDE_VALUES ? 32 : 40));
        uint64_t id = 0;
        vendor.query_record_counter_id(value->instance, &id);
        for (size_t which = 0; which < set->count; which++)
            sums[which] += set->ids[which] == id ? value->value : 0;
    }
    struct few_arguments arguments = {0};
    ADD(&arguments, "dispatch", ARGUMENT_UINT, info->dispatch);
    for (size_t which = 0; set && which < set->count; which++)
        ADD(&arguments, set->names[which], ARGUMENT_AMOUNT, sums[which] + 0.5);
    kymo_source_mark(NAME_OPERATION, sdk_kernel_name(info->kernel), ARGUMENTS(&arguments));
}

static void *either(const char *name, const char *older_name)
{
    void *function = dlsym(sdk.library, name);
    return function ? function : dlsym(sdk.library, older_name);
}

static size_t count_wanted(void)
{
    size_t count = 0;
    for (const char *list = kymo_source_options()->gpu_counters; *(list += strspn(list, ", "));
         list += strcspn(list, ", "))
        count++;
    return count;
}

// A device that cannot count loses only its own counters.
void sdk_counters_start(void)
{
    void *library = sdk.library;
    const char *missing = NULL;
    COUNTER_FUNCTIONS(VENDOR_BIND)
    int (*configure)(uint64_t, uint64_t *, size_t, uint64_t *) =
        either(VENDOR_PREFIX "create_counter_config", VENDOR_PREFIX "create_profile_config");
    int (*serve)(uint64_t, void *, void *, void *, void *) =
        either(VENDOR_PREFIX "configure_callback_dispatch_counting_service",
               VENDOR_PREFIX "configure_callback_dispatch_profile_counting_service");
    dlerror();
    if (missing || !configure || !serve || sdk.version / 100 == 5) {
        kymo_source_note(
            "%s were not read: their layout in this version of rocprofiler-sdk is not known",
            "--gpu-counters");
        return;
    }
    for (size_t i = 0; i < sdk.device_count; i++) {
        struct counter_set *set = &sets[i];
        vendor.iterate_agent_supported_counters(sdk.devices[i].id, (void *)on_supported, set);
        set->is_ready = set->count && configure(sdk.devices[i].id, set->ids, set->count,
                                                &set->configuration) == 0;
        if (!set->is_ready || set->count < count_wanted())
            kymo_source_note("%s lacks some of --gpu-counters, or cannot count them in one pass",
                             sdk.devices[i].device->name);
    }
    if (serve(sdk.context, (void *)on_dispatch, NULL, (void *)on_values, NULL) != 0)
        kymo_source_note("%s were not read: rocprofiler-sdk refused", "--gpu-counters");
}
