// Tells whether a process's memory keeps growing, from a few readings spread over its life.
#pragma once
#include "bare/compiler.h"

#define GROWTH_READINGS 24

struct growth {
    uint64_t bytes[GROWTH_READINGS], ns[GROWTH_READINGS];
    unsigned count, skipped, stride_bits;
};

// Gives by how much it has grown over the later half of its life, and in how long; or 0 unless it
// has done so steadily.
static inline uint64_t growth_take(struct growth *growth, uint64_t bytes, uint64_t ns,
                                   uint64_t *span_ns)
{
    if (growth->count == GROWTH_READINGS) {
        for (unsigned i = 0; i < (growth->count = GROWTH_READINGS / 2); i++) {
            growth->bytes[i] = growth->bytes[2 * i + 1];
            growth->ns[i] = growth->ns[2 * i + 1];
        }
        growth->stride_bits++;
    }
    if (bytes && ++growth->skipped >> growth->stride_bits) {
        growth->skipped = 0;
        growth->bytes[growth->count] = bytes;
        growth->ns[growth->count++] = ns;
    }
    if (growth->count < GROWTH_READINGS / 3)
        return 0;
    // The last reading may be of a process that is tidying up.
    unsigned last = growth->count - 2, first = last / 2, rises = 0;
    uint64_t grown = excess(growth->bytes[last], growth->bytes[first]);
    for (unsigned i = first; i < last; i++)
        rises += growth->bytes[i + 1] > growth->bytes[i] + grown / (last - first) / 4;
    *span_ns = growth->ns[last] - growth->ns[first];
    return 4 * rises >= 3 * (last - first) ? grown : 0;
}
