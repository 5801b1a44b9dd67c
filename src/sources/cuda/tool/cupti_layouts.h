// What kymo reads of CUPTI's structures: beginnings that have stayed the same from CUDA 10 to 13.
#pragma once
#include "bare/compiler.h"

#define OLDEST_CUPTI 12
#define NEWEST_CUPTI 139999
#define OLDEST_CUDA 10u
#define NEWEST_CUDA 13u

enum { STATUS_INVALID_PARAMETER = 1 };
enum { DOMAIN_DRIVER = 1, DOMAIN_RUNTIME = 2, DOMAIN_STATE = 6, STATE_FATAL_ERROR = 1 };
// Room for what later versions add.
enum { DOMAINS = 16, CALLBACK_IDS = 2048, ACTIVITY_KINDS = 256 };
enum {
    ACTIVITY_COPY = 1,
    ACTIVITY_FILL = 2,
    ACTIVITY_SERIAL_KERNEL = 3,
    ACTIVITY_KERNEL = 10,
    ACTIVITY_PEER_COPY = 22,
    ACTIVITY_UNIFIED = 25,
};
enum { FLUSH_FORCED = 1 };
enum { PAGEABLE_MEMORY = 1, PINNED_MEMORY = 2 };
enum { SCOPE_ONE_DEVICE = 1, SCOPE_ALL_DEVICES = 2 };
enum {
    COUNTER_TO_DEVICE = 1,
    COUNTER_TO_HOST = 2,
    COUNTER_HOST_FAULT = 3,
    COUNTER_DEVICE_FAULTS = 4,
    COUNTER_BETWEEN_DEVICES = 8,
};
enum { ATTRIBUTE_PCI_BUS = 33, ATTRIBUTE_PCI_SLOT = 34, ATTRIBUTE_PCI_DOMAIN = 50 };

struct api_event {
    uint32_t is_exit;
    const char *name;
    const void *arguments;
    const int *result;
    const char *symbol;
    void *context;
    uint32_t context_id;
    uint64_t *slot;
    uint32_t correlation;
};

struct state_event {
    int status;
};

struct kernel_activity {
    uint32_t kind, unused[3];
    uint64_t start_ns, end_ns, completed_ns;
    uint32_t device, context, stream;
    uint32_t grid[3], block[3];
    uint32_t static_shared_bytes, dynamic_shared_bytes, local_bytes[2], correlation;
    int64_t grid_id;
    const char *name;
};

// A fill is the same, but has its value in place of the four bytes.
struct copy_activity {
    uint32_t kind;
    uint8_t direction, from_memory, to_memory, flags;
    uint64_t bytes, start_ns, end_ns;
    uint32_t device, context, stream, correlation;
    uint32_t peers[3], peer_correlation;
};

struct unified_activity {
    uint32_t kind, counter;
    uint64_t value, start_ns, end_ns, address;
    uint32_t from_device, to_device;
};

struct unified_setting {
    _Alignas(8) uint32_t scope;
    uint32_t counter, device, is_enabled;
};
