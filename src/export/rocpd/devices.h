// The kernels, copies and allocations of a rocpd database.
#pragma once
#include "export/event_walk.h"
#include "export/rocpd/writer.h"

struct rocpd_devices {
    struct rocpd_writer *writer;
    struct map numbers; // by a device's name; one more than its number
    struct map chosen;  // by thread: likewise, the device that it has set
    uint64_t unsensed;  // devices without sensors
};

// Adds the agents of the queues among `tracks`.
void rocpd_devices_begin(struct rocpd_devices *devices, struct rocpd_writer *writer,
                         const bool *tracks);
void rocpd_devices_add_operation(struct rocpd_devices *devices, const struct event *event);
// Takes any call, and adds those that allocate or free memory through a GPU runtime.
void rocpd_devices_add_call(struct rocpd_devices *devices, const struct walked_slice *call,
                            uint64_t parent_stack_id, struct bytes arguments);
void rocpd_devices_free(struct rocpd_devices *devices);
