// What kymo uses of rocprofiler-sdk 0.4 to 1.x. Its ids are one-word structures, passed as words.
#pragma once
#include "sources/rocm/tool/hip.h"

struct dispatch_info {
    uint64_t size, device, queue, kernel, dispatch;
    uint32_t scratch_bytes, shared_bytes, group_size[3], items[3];
};

struct sdk_agent {
    uint64_t size, id;
    uint32_t type;
    uint8_t unused[244];
    const char *product;
    uint64_t model;
    uint32_t node, logical_node, index;
};

#define SDK_LIBRARY "librocprofiler-sdk.so"
#define VENDOR_PREFIX "rocprofiler_"
// clang-format off
#define SDK_FUNCTIONS(X) \
    X(create_context, (uint64_t *)) X(start_context, (uint64_t)) X(get_timestamp, (uint64_t *)) X(flush_buffer, (uint64_t)) \
    X(configure_callback_tracing_service, (uint64_t, int, void *, size_t, void *, void *)) \
    X(create_buffer, (uint64_t, size_t, size_t, int, void *, void *, uint64_t *)) \
    X(configure_buffer_tracing_service, (uint64_t, int, void *, size_t, uint64_t)) \
    X(query_callback_tracing_kind_operation_name, (int, uint32_t, const char **, uint64_t *)) \
    X(query_available_agents, (int, void *, size_t, void *))
// clang-format on

struct sdk {
    void *library; // the copy that kymo has tried to join
    bool is_running;
    char why_not[256];
    uint32_t version; // 10000 * major + 100 * minor + patch
    uint64_t context;
    size_t device_count;
    struct known_device {
        uint64_t id;
        unsigned node;
        const struct device *device;
    } devices[MAX_DEVICES]; // the GPUs
};

extern struct sdk sdk;

// Sets why the SDK is not running. `detail` takes the place of the %s.
void sdk_explain(const char *reason, const char *detail);
// If not, it explains.
bool sdk_accepts_version(uint32_t version);

// NULL for a processor.
const struct device *sdk_device(uint64_t id);
// Never NULL.
const char *sdk_kernel_name(uint64_t kernel);

void sdk_counters_start(void);
// Gives the reason why migrations will be missing, if no note has told it yet.
const char *sdk_paging_start(bool (*subscribe)(uint32_t kind));
// Ignores the kinds that are not its own.
void sdk_paging_take(uint32_t kind, const void *payload, int64_t offset_ns);
