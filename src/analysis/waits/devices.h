// When each device was idle, and what the threads that feed it were doing meanwhile.
#pragma once
#include "analysis/summaries/profile.h"

struct idle_cause {
    uint32_t function; // of the profile
    uint64_t ns;
};

// The needless waits of one stack, and the idle time that they caused. Ids are of the catalog.
struct sync_site {
    uint32_t stack, call;
    uint64_t count, ns;
};

// From its first operation to its last.
struct device_use {
    const struct profile_part *part;
    char *name; // as from device_label
    uint64_t active_ns, busy_ns, gaps, longest_gap_ns;
    uint64_t unused_ns; // how much longer the run's most active device was active
    uint64_t counts[OPERATION_KINDS], ns[OPERATION_KINDS];
    VEC(struct idle_cause) causes; // the largest first
    VEC(struct sync_site) needless_syncs;
};

typedef VEC(struct device_use) device_use_vec;

// With the host, if the run has several. The caller frees it.
char *device_label(const struct profile *profile, const struct profile_part *part,
                   const char *name);

// Empty without a timeline, or if no device had work. Otherwise it also has those that the program
// opened and gave none. Made when it is first asked for.
const device_use_vec *profile_devices(const struct profile *profile);
