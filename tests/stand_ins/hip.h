// What the stand-in for HIP shares with those for its tracers.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARGUMENT_WORDS 10
#define MAX_WORK 64

// Writes a field where AMD's headers put it.
#define PUT(bytes, offset, type, value) \
    memcpy((char *)(bytes) + (offset), &(type){(type)(value)}, sizeof(type))

struct triple {
    unsigned x, y, z;
};

// HIP's two kinds of it agree on these.
struct configuration {
    struct triple grid, block;
    size_t shared;
    void *stream, *attributes;
    unsigned attribute_count;
};

// Each takes 100 microseconds, unless it is stuck behind a kernel that never ends.
struct work {
    const char *kernel; // NULL for a copy
    uint64_t correlation, start_ns, end_ns, queue, bytes;
    uint64_t managed; // the address of the unified memory that a kernel touches
    unsigned node;
    bool is_stuck;
};

// rocprofiler-sdk wraps the functions in HIP's table, and intercepts HSA's queues.
struct hip_table {
    const char *(*name)(uint32_t id);
    uint64_t (*enter)(uint32_t id, const uint64_t *arguments);
    void (*leave)(uint32_t id, uint64_t slot, int status);
};

typedef int64_t signal_wait(const int64_t *signal, int condition, int64_t value, uint64_t ticks,
                            int how);

// As hip_layouts.cpp checks. The pretended queue comes where HSA has its extensions.
struct hsa_table {
    uint32_t version[4];
    struct hsa_core {
        uint32_t version[4];
        void *others[43];
        signal_wait *wait_relaxed, *wait_acquiring;
    } * core;
    void (*submit)(const struct work *work);
};

static inline uint64_t boot_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
