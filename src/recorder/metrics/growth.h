// Tells whether a process's memory keeps growing, and at which stacks, from a few readings spread
// over its life. The results are the fields `growth_bytes` of its track and `growth` of its
// tallies.
#pragma once
#include "capture/catalog.h"

// When they are full, every other one is dropped, and from then on they are taken half as often.
#define GROWTH_READINGS 32

// A process's private memory: what it has touched, and what it has mapped for writing.
struct memory_size {
    uint64_t used_bytes, mapped_bytes;
};

struct growth_reading {
    uint64_t bytes, mapped_bytes, ns;
    VEC(struct tally_level {
        uint32_t id;
        uint64_t value;
    })
    levels;
};

// A zeroed one is empty.
struct growth {
    struct growth_reading readings[GROWTH_READINGS];
    unsigned count, skipped, stride_bits;
    id_vec marked; // the tallies whose growth is set
};

// `tallies` are the process's own, of the heap and of page faults.
void growth_take(struct growth *growth, struct catalog *catalog, uint32_t track, id_vec tallies,
                 struct memory_size size, uint64_t ns);
void growth_free(struct growth *growth);
