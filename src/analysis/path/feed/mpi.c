// Feeds the graph with the calls of MPI, whose wakers are found by matching.
#include "analysis/path/feed/feed.h"

#include "analysis/waits/mpi.h"

static void take_call(void *context, const struct mpi_wait *call)
{
    struct feed *feed = context;
    const struct profile_part *parts = feed->graph->profile->parts.items,
                              *part = &parts[call->capture];
    uint32_t track = feed_track_of(feed, part, call->track),
             late = feed_track_of(feed, &parts[call->late.capture], call->late.track);
    uint64_t end_ns = call->end_ns ? call->end_ns : UINT64_MAX;
    bool is_unexplained =
        call->lacks_partner && (call->late.ns <= call->start_ns || !call->late.track);
    uint32_t waker = late == track || is_unexplained ? 0 : late;
    feed_interval(
        feed, track,
        (struct interval){.start_ns = call->start_ns,
                          .end_ns = end_ns,
                          .waker_ns = waker            ? call->late.ns
                                      : is_unexplained ? end_ns
                                                       : call->start_ns,
                          .barrier = is_unexplained ? 0 : call->barrier,
                          .waker = waker,
                          .stack = call->stack,
                          .function = call->function,
                          .role = INTERVAL_WAIT,
                          .kind = call->kind == MPI_WAIT_FOR_MEMBER ? WAIT_COLLECTIVE : WAIT_MPI,
                          .is_call = true,
                          .is_unfinished = !call->end_ns});
}

void feed_mpi(struct feed *feed)
{
    const struct profile *profile = feed->graph->profile;
    if (profile->has_mpi)
        profile_match_mpi(
            profile, (struct match_sink){.wait = take_call, .context = feed, .wants_all = true});
}
