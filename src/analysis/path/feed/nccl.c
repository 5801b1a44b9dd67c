// Turns each kernel of NCCL into a wait for the rank that came last, and a transfer after it.
#include "analysis/path/feed/feed.h"

#include "analysis/nccl/analysis.h"

static uint64_t graph_ns(const struct feed *feed, uint64_t run_ns)
{
    const struct stretches *stretches = &feed->graph->stretches;
    return stretches_widen(stretches, stretches_recorded_ns(stretches, run_ns));
}

static uint32_t track_of(const struct feed *feed, const struct nccl_kernel *kernel)
{
    return feed_track_of(feed, &feed->graph->profile->parts.items[kernel->capture], kernel->track);
}

// NULL if the graph has left it out. A queue's intervals are in the order of their starts.
static struct interval *find_interval(const struct feed *feed, const struct nccl_kernel *kernel)
{
    const interval_vec *intervals = &feed->tracks[track_of(feed, kernel)].intervals;
    uint64_t start_ns = graph_ns(feed, kernel->start_ns), end_ns = graph_ns(feed, kernel->end_ns);
    for (size_t i = VEC_RANK(*intervals, start_ns, start_ns);
         start_ns < end_ns && i-- && intervals->items[i].start_ns == start_ns;) {
        struct interval *found = &intervals->items[i];
        if (found->role == INTERVAL_OPERATION && found->function == kernel->function &&
            found->end_ns == end_ns)
            return found;
    }
    return NULL;
}

void feed_link_nccl(struct feed *feed)
{
    const struct nccl_analysis *nccl = profile_nccl(feed->graph->profile);
    VEC_EACH (kernel, nccl->kernels) {
        struct interval *interval = find_interval(feed, kernel);
        if (!interval)
            continue;
        const struct nccl_kernel *partner =
            kernel->partner ? &nccl->kernels.items[kernel->partner - 1] : NULL;
        uint32_t waker = partner ? track_of(feed, partner) : 0;
        // A wait for what the report leaves out counts as part of the transfer.
        waker = waker && waker != track_of(feed, kernel) && feed_wants(feed, waker) ? waker : 0;
        interval->waker_ns =
            kernel->is_cut ? interval->end_ns
            : !waker       ? interval->start_ns
                           : graph_ns(feed, kernel->wait_ns ? kernel->start_ns + kernel->wait_ns
                                                            : MIN(partner->start_ns, kernel->start_ns));
        interval->waker = waker;
        interval->object = 0;
        interval->barrier = kernel->is_barrier ? kernel->collective : 0;
        interval->role = INTERVAL_WAIT;
        interval->kind = WAIT_COLLECTIVE;
    }
}
