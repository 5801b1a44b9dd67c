// What kymo uses of NVML.
#pragma once
#include "bare/compiler.h"

enum { NVML_CLOCK_OF_CORES = 1, NVML_CLOCK_OF_MEMORY = 2 };
enum { NVML_UUID_BYTES = 96 };

struct nvml_utilization {
    uint32_t cores, memory;
};

struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_pci {
    char short_address[16];
    uint32_t domain, bus, device, ids[2];
    char address[32];
};
