#include "capture/sums/pass.h"

#include <pthread.h>

#include "base/parallel.h"

// Less is summed faster than a thread starts and the totals merge.
#define LEAST_SHARE_BYTES (256 * KIB)

// What the shares of a capture are merged into.
struct merged {
    struct totals totals;
    struct stack_switches switches;
};

struct passing {
    const struct run *run;
    struct pass pass;
    share_vec shares;
    pthread_mutex_t merging;
    struct merged *merged; // for each capture
};

struct fan_out {
    struct event_sink totals;
    VEC(struct event_sink) others;
};

static void take_for_all(void *context, const struct event *event)
{
    const struct fan_out *sinks = context;
    if (sinks->totals.take)
        sinks->totals.take(sinks->totals.context, event);
    VEC_EACH (sink, sinks->others)
        if (sink->take)
            sink->take(sink->context, event);
}

static void take_calls_for_totals(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    const struct fan_out *sinks = context;
    (sinks->totals.take ? sinks->totals.take_calls : skip_calls)(sinks->totals.context, decoder,
                                                                 before_ns);
}

uint32_t *groups_by_track(const struct catalog *catalog, const bool *wanted)
{
    uint32_t *groups = NEW_ARRAY(uint32_t, track_count(catalog)), free_group = GROUP_FIRST_FREE;
    // Tracks come after their parents.
    for (uint32_t id = track_count(catalog); --id;) {
        const struct track_item *track = track_at(catalog, id);
        if (wanted[id])
            groups[id] = groups[id] || track->kind < TRACK_THREAD ? GROUP_PARENTS : free_group++;
        if (groups[id])
            groups[track->parent] = GROUP_PARENTS_CONTROL;
    }
    return groups;
}

static struct totals *totals_of(const struct passing *work, size_t capture)
{
    return work->pass.parts ? work->pass.parts[capture].totals : NULL;
}

static void replay_share(const struct capture *capture, const struct share *share,
                         struct event_sink sink)
{
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(&capture->catalog));
    memset(wanted + share->first, true, share->end - share->first);
    SCOPED_MEMORY uint32_t *groups = groups_by_track(&capture->catalog, wanted);
    replay_groups(capture, groups, sink);
}

static void take_share(void *context, size_t index)
{
    struct passing *work = context;
    const struct share *share = &work->shares.items[index];
    const struct capture *capture = &work->run->items[share->capture];
    struct totals *totals = totals_of(work, share->capture);
    struct accumulator sums;
    struct fan_out sinks = {0};
    if (totals) {
        const struct pass_part *part = &work->pass.parts[share->capture];
        accumulator_begin(&sums, &capture->catalog, part->from_ns, part->to_ns);
        sinks.totals = accumulator_sink(&sums);
    }
    const struct pass_consumer *consumers = work->pass.consumers;
    bool has_others = false;
    for (size_t i = 0; i < work->pass.consumer_count; i++) {
        VEC_PUSH(sinks.others, consumers[i].begin(consumers[i].context, share->capture));
        has_others |= VEC_LAST(sinks.others).take != NULL;
    }
    if (has_others)
        replay_share(capture, share,
                     (struct event_sink){.take = take_for_all,
                                         .context = &sinks,
                                         .take_calls = take_calls_for_totals});
    else if (totals)
        replay_share(capture, share, sinks.totals);

    pthread_mutex_lock(&work->merging);
    if (totals) {
        stack_switches_add(&work->merged[share->capture].switches, &sums.nesting);
        accumulator_end(&sums, capture->end_ns);
        totals_merge(&work->merged[share->capture].totals, &sums.totals);
    }
    for (size_t i = 0; i < sinks.others.count; i++)
        if (sinks.others.items[i].take)
            consumers[i].end(consumers[i].context, share->capture, sinks.others.items[i].context);
    pthread_mutex_unlock(&work->merging);
    VEC_FREE(sinks.others);
}

// A coroutine that moves between threads takes its open calls along, so there the tracks do depend
// on each other. That shows only in their events, and such a capture is summed again by time.
static void finish_capture(void *context, size_t index)
{
    struct passing *work = context;
    const struct capture *capture = &work->run->items[index];
    struct totals *totals = totals_of(work, index);
    struct merged *merged = &work->merged[index];
    if (!totals)
        return;
    if (stack_switches_cross_threads(&merged->switches, &capture->catalog)) {
        struct accumulator sums;
        accumulator_begin(&sums, &capture->catalog, work->pass.parts[index].from_ns,
                          work->pass.parts[index].to_ns);
        capture_replay(capture, accumulator_sink(&sums));
        accumulator_end(&sums, capture->end_ns);
        totals_free(&merged->totals);
        merged->totals = sums.totals;
    }
    stack_switches_free(&merged->switches);
    totals_merge(totals, &merged->totals);
    totals_sort(totals);
}

static uint64_t event_bytes(const struct capture *capture)
{
    uint64_t bytes = 0;
    for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
        bytes += map_get(&capture->event_bytes, id);
    return bytes;
}

// A track goes to the share in which its middle lies.
static void divide(share_vec *shares, const struct capture *capture, size_t index,
                   uint64_t share_bytes)
{
    uint64_t all_bytes = event_bytes(capture), before_bytes = 0, current = 0,
             each_bytes = all_bytes / MAX((all_bytes + share_bytes / 2) / share_bytes, 1) + 1;
    VEC_PUSH(*shares, {.capture = index, .first = 1, .end = 1});
    for (uint32_t id = 1; id < track_count(&capture->catalog); id++) {
        uint64_t bytes = map_get(&capture->event_bytes, id),
                 share = (before_bytes + bytes / 2) / each_bytes;
        if (share > current)
            VEC_PUSH(*shares, {.capture = index, .first = id});
        VEC_LAST(*shares).end = id + 1;
        before_bytes += bytes;
        current = share;
    }
}

uint64_t run_event_bytes(const struct run *run)
{
    uint64_t bytes = 0;
    VEC_EACH (capture, *run)
        bytes += event_bytes(capture);
    return bytes;
}

share_vec run_divide(const struct run *run)
{
    uint64_t all_bytes = run_event_bytes(run);
    share_vec shares = {0};
    for (size_t i = 0; i < run->count; i++)
        divide(&shares, &run->items[i], i, MAX(all_bytes / parallel_width(), LEAST_SHARE_BYTES));
    return shares;
}

void run_pass(const struct run *run, struct pass pass)
{
    SCOPED_MEMORY struct merged *merged = NEW_ARRAY(struct merged, run->count);
    struct passing work = {.run = run,
                           .pass = pass,
                           .shares = run_divide(run),
                           .merging = PTHREAD_MUTEX_INITIALIZER,
                           .merged = merged};
    for (size_t i = 0; i < run->count; i++)
        if (totals_of(&work, i))
            totals_init(&merged[i].totals);
    parallel_for(work.shares.count, take_share, &work);
    parallel_for(run->count, finish_capture, &work);
    VEC_FREE(work.shares);
}
