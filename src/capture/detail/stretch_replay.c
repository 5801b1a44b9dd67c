#include "capture/detail/stretch_replay.h"

#include "capture/detail/gap_filter.h"

// Waits are reported at their ends, so reading goes on behind a stretch for one of these.
#define FOLLOWED_EVENTS 65536
#define LONGEST_FOLLOWED_NS (16 * NS_PER_S)

struct stretch_replay {
    const struct capture *capture;
    const uint32_t *groups;
    struct event_sink sink;
    struct gap_filter filter;
    struct replay *inner; // NULL after the last stretch
    size_t index;         // of the stretch that is being read
    uint64_t next_ns, events;
    number_vec last_ns; // by track, since the last jump
};

static void take_kept(void *context, const struct event *event)
{
    struct stretch_replay *replay = context;
    *VEC_REACH(replay->last_ns, event->track) = event->kind == EVENT_CLOSE ? 0 : event->ns;
    replay->sink.take(replay->sink.context, event);
}

static void take(void *context, const struct event *event)
{
    struct stretch_replay *replay = context;
    replay->events++;
    if (event->kind > EVENT_UNWOUND || replay->sink.take_calls != skip_calls)
        gap_filter_take(&replay->filter, event);
}

static void take_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    struct stretch_replay *replay = context;
    const uint8_t *first = decoder->numbers.at;
    if (replay->sink.take_calls == skip_calls ||
        (replay->sink.take_calls && !replay->filter.is_in_gap))
        replay->sink.take_calls(replay->sink.context, decoder, before_ns);
    // Each has a byte there, or a few.
    replay->events += (uint64_t)(decoder->numbers.at - first);
}

static void close_inner(struct stretch_replay *replay)
{
    for (uint32_t id = 1; id < replay->last_ns.count; id++) {
        const struct track_item *track = track_at(&replay->capture->catalog, id);
        if (replay->last_ns.items[id] && track->kind == TRACK_THREAD)
            replay->sink.take(
                replay->sink.context,
                &(struct event){.kind = EVENT_CLOSE,
                                .track = id,
                                .detail = CLOSE_FOR_JUMP,
                                .ns = MAX(replay->last_ns.items[id], replay->filter.gap_start_ns),
                                .sp = track->stack_high,
                                .value = track->stack_high - track->stack_low});
    }
    replay->last_ns.count = 0;
    replay_close(EXCHANGE(replay->inner, NULL));
}

static void open_inner(struct stretch_replay *replay, uint64_t ns)
{
    gap_filter_forget(&replay->filter);
    replay->inner = replay_open_range(
        replay->capture, replay->groups,
        (struct event_sink){.take = take, .context = replay, .take_calls = take_calls}, ns,
        UINT64_MAX);
}

static void begin_stretch(struct stretch_replay *replay, uint64_t ns)
{
    replay->next_ns = replay_until(replay->inner, excess(ns, 1));
    gap_filter_end_gap(&replay->filter, ns);
}

static void cross_gap(struct stretch_replay *replay)
{
    const stretch_vec *stretches = replay->capture->read_stretches;
    const epoch_vec *epochs = &replay->capture->epochs;
    uint64_t from_ns = stretches->items[replay->index++].end_ns, events = replay->events,
             to_ns = replay->index < stretches->count ? stretches->items[replay->index].start_ns
                                                      : UINT64_MAX;
    gap_filter_begin_gap(&replay->filter, from_ns);
    for (uint64_t ns = NS_PER_MS; ns <= LONGEST_FOLLOWED_NS && replay->next_ns < to_ns &&
                                  replay->events - events < FOLLOWED_EVENTS;
         ns *= 2)
        replay->next_ns = replay_until(replay->inner, MIN(from_ns + ns, to_ns - 1));
    if (to_ns == UINT64_MAX) {
        close_inner(replay);
        return;
    }
    if (epoch_at(epochs, to_ns) > epoch_at(epochs, replay->next_ns)) {
        close_inner(replay);
        open_inner(replay, to_ns);
    }
    begin_stretch(replay, to_ns);
}

struct stretch_replay *stretch_replay_open(const struct capture *capture, const uint32_t *groups,
                                           struct event_sink sink)
{
    struct stretch_replay *replay = NEW(struct stretch_replay);
    *replay = (struct stretch_replay){
        .capture = capture,
        .groups = groups,
        .sink = sink,
        .filter = {.catalog = &capture->catalog, .sink = {.take = take_kept, .context = replay}}};
    if (!capture->read_stretches->count)
        return replay;
    gap_filter_begin_gap(&replay->filter, 0);
    open_inner(replay, capture->read_stretches->items[0].start_ns);
    return replay;
}

// A gap is crossed as a whole, so the few events that it has may come early.
uint64_t stretch_replay_until(struct stretch_replay *replay, uint64_t until_ns)
{
    while (replay->inner) {
        struct stretch stretch = replay->capture->read_stretches->items[replay->index];
        if (until_ns < stretch.start_ns)
            return stretch.start_ns;
        if (replay->filter.is_in_gap)
            begin_stretch(replay, stretch.start_ns);
        replay->next_ns = replay_until(replay->inner, MIN(until_ns, stretch.end_ns - 1));
        if (replay->next_ns < stretch.end_ns || stretch.end_ns == UINT64_MAX)
            return replay->next_ns;
        cross_gap(replay);
    }
    return UINT64_MAX;
}

void stretch_replay_close(struct stretch_replay *replay)
{
    if (replay->inner)
        replay_close(replay->inner);
    gap_filter_free(&replay->filter);
    VEC_FREE(replay->last_ns);
    free(replay);
}
