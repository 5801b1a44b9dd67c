// Which device is which. A runtime's own numbers do not tell: with a GPU for each rank, all are 0.
#pragma once
#include "agent/api/device_api.h"

#define UUID_BYTES 16

struct device_facts {
    const char *runtime; // with the number, it is the name if nothing else is known
    unsigned number;
    const char *model;   // may be NULL
    const uint8_t *uuid; // may be NULL, or all zeros
    bool has_pci;
    bool is_partition; // of a device, as with MIG: others have the same PCI address
    unsigned domain, bus, slot, function;
};

struct device {
    const char *name; // "NVIDIA H100 (0000:83:00.0)"
    const char *id;   // the same in all processes of the node; NULL if there is no such thing
};

// Never NULL, and lasts for ever. It takes a lock.
const struct device *device_intern(const struct device_facts *facts);

// The name of the track for an operation: that of its queue, until the device has had too many.
const char *device_track(const struct source_operation *operation, uint64_t start_ns);
