// HIP's own callback and roctracer describe calls and work in the same way.
#pragma once
#include "sources/rocm/tool/hip.h"

enum { DOMAIN_HSA_API, DOMAIN_HSA_WORK, DOMAIN_HIP_WORK, DOMAIN_HIP_API };

struct api_data {
    uint64_t correlation;
    uint32_t phase; // 0 at its start
    uint64_t arguments[];
};

struct activity {
    uint32_t domain, command, operation;
    uint64_t correlation, start_ns, end_ns;
    int32_t node;
    uint64_t queue;
    union {
        uint64_t bytes;
        const char *kernel_name;
    };
};

void activity_miss_allocations(void);
// They report hipMemcpy_spt, which uses the thread's own stream, as hipMemcpy.
void activity_next_call_is_per_thread(void);
void activity_call_begin(uint32_t id, const char *name, const struct api_data *data);
void activity_report(const struct activity *activity, int64_t offset_ns);

// False if it is not installed, or refuses.
bool roctracer_start(void);
// 100 * major + minor, or 0 if it cannot be told without calling HIP.
int hip_tracer_version(bool may_call_hip);
// False if the version is not known to be safe.
bool hip_tracer_start(int version);
#define HIP_TRACER_VERSIONS "5.7 to 6.4"
