// Feeds the graph from the events of single tracks: samples, waits, traced calls and devices' work.
#include "analysis/path/feed/feed.h"

#include "analysis/waits/device_waits.h"
#include "base/parallel.h"
#include "capture/nesting.h"
#include "capture/operation.h"
#include "capture/wait.h"

// Sampled sleep finds room within this many times its length before it is reported.
#define SPREAD 4
// The rest of a call that sleeps for this much of its time is the way into and out of the kernel.
#define ASLEEP_PERCENT 95

struct thread_reading {
    uint64_t call_start_ns; // of the last slice that began
    uint32_t call;
    uint32_t traced; // the user's innermost open function, or else the innermost
    uint64_t traced_until_ns;
    uint64_t slept_ns; // in the parts of a wait that has not been reported yet
};

struct reading {
    struct feed *feed;
    const struct profile_part *part;
    struct thread_reading *threads;
    struct nesting nesting;
    uint64_t period_ns;
    bool has_devices, follows_calls;
};

struct shares {
    struct feed *feed;
    share_vec shares;
};

static uint64_t run_ns(const struct reading *reading, uint64_t ns)
{
    return capture_run_ns(reading->part->capture, ns);
}

static void take_wait(struct reading *reading, uint32_t track, const struct event *event)
{
    struct feed *feed = reading->feed;
    struct wait wait = wait_read(event);
    uint64_t *parts_ns = &reading->threads[event->track].slept_ns,
             slept_ns = *parts_ns + event->value;
    *parts_ns = wait.flags & WAIT_PART ? slept_ns : 0;
    if (wait.flags & WAIT_PART)
        return;
    uint32_t waker =
        wait.waker == event->track ? 0 : feed_track_of(feed, reading->part, wait.waker);
    if (wait.kind == WAIT_START) {
        if (waker && feed_wants(feed, waker) && !feed->tracks[track].creator) {
            feed->tracks[track].creator = waker;
            feed->tracks[track].created_ns =
                stretches_recorded_ns(&feed->graph->stretches, run_ns(reading, wait.waker_ns));
        }
        return;
    }
    struct interval interval = {.start_ns = run_ns(reading, wait.start_ns),
                                .end_ns = run_ns(reading, wait.end_ns),
                                .waker_ns = run_ns(reading, waker ? wait.waker_ns : wait.end_ns),
                                .object = wait.object,
                                .waker = waker,
                                .stack = event->id,
                                .role = wait.flags & WAIT_SUM ? INTERVAL_SUMMED : INTERVAL_WAIT,
                                .kind = (uint8_t)wait.kind,
                                .is_spread = wait.flags & WAIT_SUM,
                                .spins = wait.flags & WAIT_SPINS,
                                .is_unfinished = wait.flags & WAIT_UNFINISHED};
    if (interval.is_spread)
        interval.summed_ns = wait.waited_ns;
    else if (waker && (wait.kind == WAIT_BARRIER || wait.kind == WAIT_OMP_BARRIER))
        interval.barrier = hash_word(hash_word(waker) ^ wait.waker_ns) | 1;
    if (!wait_is_for_track(wait.kind)) {
        interval.role = INTERVAL_BLOCKED;
        interval.waker = 0;
    }
    // A read may be mostly CPU time, and a short one carries the sleep of those before it.
    bool is_timed_by_sleep =
        wait.kind == WAIT_STORAGE || wait.kind == WAIT_OUTSIDE || wait.kind == WAIT_UNKNOWN;
    if (is_timed_by_sleep && !interval.spins &&
        (slept_ns > wait.waited_ns || slept_ns < wait.waited_ns / 100 * ASLEEP_PERCENT)) {
        interval.is_spread = true;
        interval.summed_ns = slept_ns;
        if (slept_ns > wait.waited_ns)
            interval.start_ns = MIN(interval.start_ns, excess(interval.end_ns, SPREAD * slept_ns));
    }
    feed_interval(feed, track, interval);
}

static void take_operation(struct reading *reading, uint32_t track, const struct event *event)
{
    struct operation operation = operation_read(event);
    if (operation.kind == OPERATION_RANGE)
        return;
    struct interval interval = {
        .start_ns = run_ns(reading, operation.start_ns),
        .end_ns = run_ns(reading, operation.start_ns + operation.duration_ns),
        .waker_ns = run_ns(reading, excess(operation.start_ns, operation.delay_ns)),
        .object = operation.id,
        .waker = feed_track_of(reading->feed, reading->part, operation.launcher),
        .function = event->id,
        .role = INTERVAL_OPERATION};
    struct cursor in = cursor_over(operation.arguments);
    for (struct device_link link; device_link_read(&in, &link);)
        if (link.is_wait)
            interval.awaited = MAX(interval.awaited, link.work);
    feed_interval(reading->feed, track, interval);
}

// Its waker is the queue of the awaited work, which may be reported much later.
static void take_device_call(struct reading *reading, uint32_t track, const struct event *event)
{
    struct thread_reading *thread = &reading->threads[event->track];
    if (event->kind == EVENT_BEGIN) {
        thread->call = event->id;
        thread->call_start_ns = event->ns;
        return;
    }
    struct cursor in = cursor_over(event->arguments);
    for (struct device_link link; device_link_read(&in, &link);)
        if (link.is_wait && link.work && thread->call)
            feed_interval(reading->feed, track,
                          (struct interval){.start_ns = run_ns(reading, thread->call_start_ns),
                                            .end_ns = run_ns(reading, event->ns),
                                            .object = link.work,
                                            .function = event->id ? event->id : thread->call,
                                            .role = INTERVAL_WAIT,
                                            .kind = WAIT_DEVICE,
                                            .is_call = true});
}

// Samples the open traced call in the middle of each period.
static void follow_calls_until(struct reading *reading, uint32_t id, uint64_t ns)
{
    struct thread_reading *thread = &reading->threads[id];
    uint64_t period_ns = reading->period_ns, origin_ns = reading->part->capture->start_ns,
             first = (excess(thread->traced_until_ns, origin_ns) + period_ns / 2) / period_ns;
    for (uint64_t at_ns = origin_ns + first * period_ns + period_ns / 2;
         thread->traced && at_ns < MIN(ns, reading->part->capture->end_ns); at_ns += period_ns)
        if (at_ns >= thread->traced_until_ns)
            feed_sample(reading->feed, feed_track_of(reading->feed, reading->part, id),
                        run_ns(reading, at_ns), thread->traced, period_ns);
    thread->traced_until_ns = ns;
}

static void on_open(void *context, UNUSED uint32_t track, struct slice *slice,
                    const struct slice *parent, UNUSED struct bytes arguments)
{
    const struct reading *reading = context;
    bool keeps_parent = parent && !function_names_work(reading->feed->graph->profile, reading->part,
                                                       slice->function);
    slice->node = keeps_parent ? parent->node : slice->function;
}

static void on_close(UNUSED void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                     UNUSED struct moment end, UNUSED struct bytes arguments)
{
}

static void take_event(void *context, const struct event *event)
{
    struct reading *reading = context;
    if (reading->follows_calls) {
        follow_calls_until(reading, event->track, event->ns);
        nesting_take(&reading->nesting, event);
        const struct slice *open = nesting_innermost(&reading->nesting, event->track);
        reading->threads[event->track].traced = open ? open->node : 0;
    }
    bool is_call = reading->has_devices && (event->kind == EVENT_BEGIN || event->kind == EVENT_END);
    if (!is_call && event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED &&
        event->kind != EVENT_OPERATION)
        return;
    uint32_t track = feed_track_of(reading->feed, reading->part, event->track);
    if (!track)
        return;
    if (is_call)
        take_device_call(reading, track, event);
    else if (event->kind == EVENT_BLOCKED)
        take_wait(reading, track, event);
    else if (event->kind == EVENT_OPERATION)
        take_operation(reading, track, event);
    else if (!reading->follows_calls)
        feed_sample(reading->feed, track, run_ns(reading, event->ns), event->id, event->value);
}

// Without samples, the user's traced calls and regions tell what a thread did.
static bool has_own_calls(const struct profile *profile, const struct profile_part *part)
{
    VEC_EACH (node, part->totals.nodes)
        if (function_names_work(profile, part, node->function))
            return true;
    return false;
}

// An MPI job that is recorded without samples has only its calls, which matching reads.
static bool has_anything(const struct reading *reading)
{
    const struct totals *totals = &reading->part->totals;
    return reading->follows_calls || totals->weights.count || totals->works.count ||
           !reading->feed->graph->profile->has_mpi;
}

static void read_share(void *context, size_t index)
{
    const struct shares *work = context;
    const struct share *share = &work->shares.items[index];
    const struct profile *profile = work->feed->graph->profile;
    const struct profile_part *part = &profile->parts.items[share->capture];
    const struct catalog *catalog = part->catalog;
    SCOPED_MEMORY struct thread_reading *threads =
        NEW_ARRAY(struct thread_reading, track_count(catalog));
    struct reading reading = {
        .feed = work->feed,
        .part = part,
        .threads = threads,
        .nesting = {.catalog = catalog,
                    .sink = {.open = on_open, .close = on_close, .context = &reading}},
        .period_ns = feed_sample_period_ns(work->feed, part),
        .has_devices = part->totals.works.count,
        .follows_calls = !part_is_sampled(part) && has_own_calls(profile, part)};
    if (!has_anything(&reading))
        return;
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(catalog));
    for (uint32_t id = share->first; id < share->end; id++)
        wanted[id] = part->filter->tracks[id] && track_at(catalog, id)->kind >= TRACK_THREAD;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(catalog, wanted);
    replay_groups(excerpt_capture(profile, part), groups,
                  (struct event_sink){.take = take_event,
                                      .context = &reading,
                                      .take_calls = reading.follows_calls ? NULL : skip_calls});
    nesting_end(&reading.nesting, part->capture->end_ns);
}

void feed_events(struct feed *feed)
{
    struct shares work = {.feed = feed, .shares = run_divide(&feed->graph->profile->run)};
    parallel_for(work.shares.count, read_share, &work);
    VEC_FREE(work.shares);
}
