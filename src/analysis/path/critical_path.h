// The critical path: the chain of work that the run's length depends on. It is walked back from the
// end, and moves to the waker at every wait.
#pragma once
#include "analysis/path/graph.h"

// The path is on one track, which works throughout, except for waits that are unexplained.
struct path_segment {
    uint64_t from_ns, to_ns;
    uint32_t track; // 0 if no track explains that time
    uint32_t wait;  // of this track, at whose release the path came to it. Or 0
};

struct critical_path {
    VEC(struct path_segment) segments; // in the order of time, without gaps
    VEC(double) activity_ns;           // for each of the graph's
    VEC(double) unexplained_wait_ns;   // likewise, by the activity of each wait without a waker
    uint64_t length_ns;                // the graph's
    uint64_t outside_ns;               // before its first track and after its last
    uint64_t unexplained_ns;           // in those, between tracks, and in unexplained activities
};

// Made when it is first asked for.
const struct critical_path *profile_path(const struct profile *profile);
