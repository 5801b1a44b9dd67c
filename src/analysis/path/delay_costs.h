// Delay costs, after Böhme et al.: every wait is charged to the work that made its waker late. If
// the waker was late because it had waited itself, the charge is passed on to the cause of that.
#pragma once
#include "analysis/path/graph.h"

// The waiting of other tracks that one function of one track caused. It is summed over the
// waiters, so it can exceed the run's length.
struct delay_cost {
    uint32_t track;
    uint32_t function; // the user's own, of the profile; 0 if unknown
    uint32_t activity; // the one of that function with the greatest share
    uint8_t wait_kind; // of the waits that it caused directly
    double direct_ns, indirect_ns;
};

struct delay_costs {
    VEC(struct delay_cost) costs; // the largest first
    uint64_t waited_ns; // by workers and main threads, for a known waker. The costs add up to it
};

// Made when it is first asked for.
const struct delay_costs *profile_delay_costs(const struct profile *profile);
