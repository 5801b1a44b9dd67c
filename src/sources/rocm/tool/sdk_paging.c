// Page faults and migrations of unified memory, as the kernel's driver tells them to the SDK.
#include <stdlib.h>

#include "sources/gpu/tool/memory.h"
#include "sources/rocm/tool/sdk.h"

#define MAX_KINDS 256
#define CAUSED_BY_HOST 2

struct paging_record {
    uint64_t size;
    uint32_t kind, cause;
    uint64_t start_ns;
    union {
        struct {
            uint32_t pid, count;
        } dropped;
        struct {
            uint64_t end_ns, pid, device, address;
        } fault;
        struct {
            uint64_t end_ns, pid, start, end, from, to, prefetched_to, preferred;
            int32_t error;
        } migration;
    };
};

// The SDK joins an event's start and end into one record only for those who also take the halves.
enum { MIGRATION, FAULT, DROPPED, HALF_MIGRATION, HALF_FAULT, KINDS };
static const char *const kind_names[KINDS] = {"KFD_PAGE_MIGRATE", "KFD_PAGE_FAULT",
                                              "KFD_EVENT_DROPPED_EVENTS", "KFD_EVENT_PAGE_MIGRATE",
                                              "KFD_EVENT_PAGE_FAULT"};
static uint32_t kinds[KINDS];

// Their numbers differ between versions.
static bool find_kinds(void)
{
    int (*get_name)(uint32_t, const char **, uint64_t *) =
        dlsym(sdk.library, VENDOR_PREFIX "query_buffer_tracing_kind_name");
    size_t found = 0;
    const char *name = NULL;
    for (uint32_t kind = 1; get_name && kind < MAX_KINDS && get_name(kind, &name, NULL) == 0;
         kind++)
        for (size_t i = 0; name && i < KINDS; i++)
            if (text_equal(name, kind_names[i])) {
                kinds[i] = kind;
                found++;
            }
    dlerror();
    return found == KINDS;
}

// The SDK aborts if it cannot open the driver, or cannot watch one of the GPUs that it lists.
static bool may_watch_devices(void)
{
    for (size_t i = 0; i < sdk.device_count; i++)
        if (!node_is_open_to_us(sdk.devices[i].node))
            return false;
    return true;
}

// Without HSA_XNACK a GPU cannot fault, and the SDK's watcher, which every forked child starts
// again, is not worth its thread and descriptors.
const char *sdk_paging_start(bool (*subscribe)(uint32_t kind))
{
    const char *retries = getenv("HSA_XNACK");
    if (!retries || !text_equal(retries, "1"))
        return "that needs HSA_XNACK=1";
    if (!sdk.device_count)
        return NULL;
    const char *why = !find_kinds()          ? "that needs rocprofiler-sdk 1.0, of ROCm 7"
                      : !may_watch_devices() ? "the process cannot open /dev/kfd and every GPU"
                                             : NULL;
    for (size_t i = 0; !why && i < KINDS; i++)
        why = subscribe(kinds[i]) ? NULL : "the kernel's driver does not report them";
    // With HSA_XNACK any memory may migrate, and not only what was allocated as managed.
    if (why)
        kymo_source_note(NO_MIGRATIONS_NOTE, why);
    return NULL;
}

static void take_migration(const struct paging_record *record, struct unified_event event)
{
    static const char *const triggers[] = {
        TRIGGER_PREFETCH, TRIGGER_DEVICE_FAULT, [CAUSED_BY_HOST] = TRIGGER_HOST_FAULT,
        TRIGGER_EVICTION};
    const struct device *from = sdk_device(record->migration.from),
                        *to = sdk_device(record->migration.to);
    event.device = to ? to : from;
    event.trigger = record->cause < COUNT_OF(triggers) ? triggers[record->cause] : NULL;
    event.address = record->migration.start;
    if (record->cause == CAUSED_BY_HOST) {
        struct unified_event fault = event;
        fault.kind = UNIFIED_HOST_FAULTS;
        fault.amount = 1;
        fault.duration_ns = 0;
        unified_report(&fault);
    }
    event.kind = !to ? UNIFIED_TO_HOST : from ? UNIFIED_BETWEEN_DEVICES : UNIFIED_TO_DEVICE;
    event.amount = excess(record->migration.end, record->migration.start);
    if (!record->migration.error)
        unified_report(&event);
}

void sdk_paging_take(uint32_t kind, const void *payload, int64_t offset_ns)
{
    const struct paging_record *record = payload;
    if (kind == kinds[DROPPED])
        kymo_source_lose(FAILURE_DEVICE_DROPPED, record->dropped.count);
    if (kind != kinds[MIGRATION] && kind != kinds[FAULT])
        return;
    struct unified_event event = {.kind = UNIFIED_DEVICE_FAULTS,
                                  .api = API_NAME,
                                  .device = sdk_device(record->fault.device),
                                  .address = record->fault.address,
                                  .amount = 1,
                                  .start_ns = record->start_ns + (uint64_t)offset_ns,
                                  .duration_ns = excess(record->fault.end_ns, record->start_ns)};
    if (kind == kinds[FAULT])
        unified_report(&event);
    else
        take_migration(record, event);
}
