// When each device was idle, and what the threads that feed it were doing meanwhile.
#pragma once
#include "analysis/summaries/profile.h"

struct idle_cause {
    uint32_t function; // of the profile
    uint64_t ns;
};

// From its first operation to its last.
struct device_use {
    const char *name, *host;
    uint64_t active_ns, busy_ns, gaps, longest_gap_ns;
    uint64_t counts[OPERATION_KINDS], ns[OPERATION_KINDS];
    VEC(struct idle_cause) causes; // the largest first
};

typedef VEC(struct device_use) device_use_vec;

// Empty without a timeline. Made when it is first asked for.
const device_use_vec *profile_devices(const struct profile *profile);
