// The memory that a program has from a GPU runtime, by the stack that allocated it.
#pragma once
#include "sources/gpu/tool/device.h"

// `device` may be NULL. Whatever was known at these addresses counts as freed. Where memory has
// only a handle, its `extent` is 1; else that is its size.
void memory_allocated(enum memory_kind kind, const struct device *device, uint64_t address,
                      uint64_t extent, uint64_t bytes);
// All that overlaps. Gives its device, or NULL.
const struct device *memory_freed(uint64_t address, uint64_t extent);
// For memory whose references are counted. It begins with one.
void memory_retain(uint64_t address);
void memory_release(uint64_t address);
// MEMORY_KINDS for memory that is not the runtime's.
enum memory_kind memory_kind_at(uint64_t address);

struct unified_event {
    enum unified_kind kind;
    const char *api;
    const struct device *device; // may be NULL
    const char *trigger;         // of a migration; may be NULL
    uint64_t address;
    uint64_t amount;                // bytes, or faults
    uint64_t start_ns, duration_ns; // by the host's clock
};

// It is charged to the allocation around its address, even if that has been freed since.
void unified_report(const struct unified_event *event);
