// What kymo uses of rocprofiler-sdk 0.4 to 1.x. Its ids are one-word structures, passed as words.
#pragma once
#include "sources/rocm/tool/back_ends.h"

struct dispatch_info {
    uint64_t size, device, queue, kernel, dispatch;
    uint32_t scratch_bytes, shared_bytes, group_size[3], items[3];
};

struct sdk_device {
    uint64_t size, id;
    uint32_t type;
    uint8_t unused[244];
    const char *product;
    uint64_t model;
    uint32_t node, logical_node, index;
};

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

#define MAX_DEVICES 64

struct sdk {
    void *library;
    uint32_t version; // 10000 * major + 100 * minor + patch
    uint64_t context;
    size_t device_count;
    struct known_device {
        uint64_t id;
        char name[96];
    } devices[MAX_DEVICES]; // the GPUs
};

extern struct sdk sdk;

// Never NULL.
const char *sdk_kernel_name(uint64_t kernel);
void sdk_counters_start(void);
