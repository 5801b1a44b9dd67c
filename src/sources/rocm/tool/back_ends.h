// libkymo-rocm.so has three ways to trace. rocprofiler-sdk loads it by itself; without that, the
// agent starts one of the other two.
#pragma once
#include "sources/gpu/tool/library.h"
#include "sources/gpu/tool/streams.h"

#define API_NAME "hip"

enum { DOMAIN_HSA_API, DOMAIN_HSA_WORK, DOMAIN_HIP_WORK, DOMAIN_HIP_API };

// How HIP and roctracer describe a call, and the work that it caused.
struct api_data {
    uint64_t correlation;
    uint32_t phase; // 0 at its start
    uint64_t arguments[];
};

struct activity {
    uint32_t domain, command, operation;
    uint64_t correlation, start_ns, end_ns;
    int32_t device;
    uint64_t queue;
    union {
        uint64_t bytes;
        const char *kernel_name;
    };
};

extern const struct stream_api hip_api_with_copies, hsa_api;

void activity_report(const struct activity *activity, int64_t offset_ns);
// A function of the HIP that the program has loaded, or NULL.
void *hip_function(const char *name);
// Before a last flush. It waits for every device.
void hip_drain(void);

// False if it is not installed.
bool roctracer_start(void);
// False if HIP's version cannot be told without calling it.
bool hip_tracer_start(bool may_call_hip);
