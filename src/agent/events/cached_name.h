// Remembers the reference of a name that never changes, until the next fork or attach. Its
// functions are in names.h.
#pragma once
#include <stdint.h>

struct cached_name {
    uint64_t cached; // the agent's generation above the reference
};
