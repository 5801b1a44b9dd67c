// What the calls of HIP and CUDA do, and what their arguments are.
#pragma once
#include "bare/compiler.h"

enum call_effects {
    LAUNCHES = 1,
    LAUNCHES_KERNEL = 2 | LAUNCHES,
    AWAITS_STREAM = 4,
    AWAITS_DEVICE = 8,
    AWAITS_EVENT = 16,
    RECORDS_EVENT = 32,
    ORDERS_STREAM = 64, // after the event
    DESTROYS_STREAM = 128,
};

// Each parameter is a letter and then its name, if it is of interest:
//   p a pointer   P a pointer to one   z a size   b a size in bytes   i an int   d three ints
//   s the stream  e the event          c a launch configuration, which has the stream
struct signature {
    unsigned effects;
    const char *parameters[12];
};

// Never NULL. The suffixes of versions and of per-thread streams do not matter.
const struct signature *signature_of(const char *name);
