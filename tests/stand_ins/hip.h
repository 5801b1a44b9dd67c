// What the stand-in for HIP shares with those for its tracers.
#pragma once
#include "device.h"

enum { HIP_MALLOC, HIP_COPY, HIP_LAUNCH, HIP_STREAM_WAIT, HIP_EVENT_RECORD, HIP_EVENT_WAIT };

struct tracer {
    // The arguments in the SDK's layout, and in the older one.
    void (*call)(uint32_t id, int is_exit, uint64_t correlation, const uint64_t *plain,
                 const uint64_t *with_copies);
    void (*work)(const struct work *work);
};

extern struct tracer pretended_tracer;
const char *hipApiName(uint32_t id);

#define ARGUMENT_WORDS 8

static inline void put_activity(char record[64], const struct work *work)
{
    PUT(record, 0, uint32_t, 2);
    PUT(record, 4, uint32_t, work->kernel ? 0x11F0 : 0x11F4);
    PUT(record, 8, uint32_t, !work->kernel);
    PUT(record, 16, uint64_t, work->correlation);
    PUT(record, 24, uint64_t, work->start_ns);
    PUT(record, 32, uint64_t, work->end_ns);
    PUT(record, 40, int32_t, 1);
    PUT(record, 48, uint64_t, work->queue);
    PUT(record, 56, uint64_t, work->kernel ? (uintptr_t)work->kernel : work->bytes);
}
