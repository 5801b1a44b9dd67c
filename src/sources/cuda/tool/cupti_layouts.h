// What kymo reads of CUPTI's structures: beginnings that have stayed the same from CUDA 10 to 13.
#pragma once
#include "bare/compiler.h"

#define OLDEST_CUPTI 12
#define NEWEST_CUPTI 139999

enum { DOMAIN_DRIVER = 1, DOMAIN_RUNTIME = 2 };
enum { ACTIVITY_COPY = 1, ACTIVITY_FILL = 2, ACTIVITY_KERNEL = 10, ACTIVITY_PEER_COPY = 22 };
enum { FLUSH_FORCED = 1 };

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

struct kernel_activity {
    uint32_t kind, unused[3];
    uint64_t start_ns, end_ns, completed_ns;
    uint32_t device, context, stream;
    uint32_t grid[3], block[3];
    uint32_t static_shared_bytes, dynamic_shared_bytes, local_bytes[2], correlation;
    int64_t grid_id;
    const char *name;
};

// A fill is the same, but for `direction`.
struct copy_activity {
    uint32_t kind;
    uint8_t direction, unused[3];
    uint64_t bytes, start_ns, end_ns;
    uint32_t device, context, stream, correlation;
    uint32_t peers[3], peer_correlation;
};
