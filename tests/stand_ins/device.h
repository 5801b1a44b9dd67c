// A pretended device behind the calls of streams.c. It tells its tracer of each call and each piece
// of work, which takes 100 microseconds.
#pragma once
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct triple {
    unsigned x, y, z;
};

struct work {
    const char *kernel; // NULL for a copy
    uint64_t correlation, start_ns, end_ns, queue, bytes;
};

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline struct work work_now(const char *kernel, uint64_t correlation, const void *stream,
                                   uint64_t bytes, clockid_t clock)
{
    static uint64_t busy_until_ns;
    uint64_t start_ns = clock_ns(clock) + 10000;
    start_ns = start_ns > busy_until_ns ? start_ns : busy_until_ns;
    return (struct work){
        kernel, correlation, start_ns, busy_until_ns = start_ns + 100000, (uintptr_t)stream % 16,
        bytes};
}

// Writes a field where the vendor's headers put it.
#define PUT(bytes, offset, type, value) \
    memcpy((char *)(bytes) + (offset), &(type){(type)(value)}, sizeof(type))
