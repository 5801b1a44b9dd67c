#include "base/busy_intervals.h"

#include <math.h>

struct edge {
    uint64_t ns;
    double change; // in the number of intervals that are busy
    int opens;     // 1 or -1
};

static int edge_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct edge *)a)->ns, ((const struct edge *)b)->ns);
}

uint64_t busy_intervals_covered_ns(const busy_interval_vec *intervals)
{
    VEC(struct edge) edges = {0};
    VEC_EACH (interval, *intervals) {
        if (interval->end_ns <= interval->start_ns)
            continue;
        double share = (double)interval->busy_ns / (double)(interval->end_ns - interval->start_ns);
        VEC_PUSH(edges, {.ns = interval->start_ns, .change = share, .opens = 1});
        VEC_PUSH(edges, {.ns = interval->end_ns, .change = -share, .opens = -1});
    }
    VEC_SORT(edges, edge_order);
    double covered_ns = 0, busy = 0;
    int64_t open = 0;
    for (size_t i = 0; i + 1 < edges.count; i++) {
        open += edges.items[i].opens;
        // Rounding errors would add up over a long gap.
        busy = open ? busy + edges.items[i].change : 0;
        covered_ns += fmin(fmax(busy, 0), 1) * (double)(edges.items[i + 1].ns - edges.items[i].ns);
    }
    VEC_FREE(edges);
    return (uint64_t)llround(covered_ns);
}
