// The workers of an OpenMP team wait for its last thread, and then for the next region. After the
// last region they never get to report the first part, so its end lies in the arena. The object of
// a scope of WAIT_OMP_IDLE has that place in its lower half, and the generation in the upper.
#pragma once
#include "wire/waits.h"

struct region_end {
    struct wake last;
    uint64_t region; // an address in its code
    uint32_t generation;
};
