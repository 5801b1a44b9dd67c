#include "export/event_walk.h"

#include "capture/nesting.h"
#include "capture/replay.h"

#define BRIDGED_GAP_NS (10 * NS_PER_MS)
#define LONGEST_BRIDGED_GAP_NS (100 * NS_PER_MS)
// How much is replayed between two looks at whether the sink has failed.
#define STEP_NS NS_PER_S

struct walked_track {
    VEC(struct walked_slice) open;
    size_t told; // how many of them the sink knows. The others may yet end before the range
    uint64_t slices;
    struct buffer arguments;
};

struct walk {
    const struct filter *filter;
    struct walk_sink sink;
    const bool *wanted;
    struct walked_track *tracks;
    struct nesting nesting;
};

bool filter_cut(const struct filter *filter, uint64_t *start_ns, uint64_t *end_ns)
{
    bool has_length = *start_ns < *end_ns;
    *start_ns = MAX(*start_ns, filter->from_ns);
    *end_ns = MIN(*end_ns, filter->to_ns);
    return has_length ? *start_ns < *end_ns : *start_ns == *end_ns;
}

bool sample_follows_on(const struct event *sample, uint64_t until_ns)
{
    return excess(excess(sample->ns, sample->value), until_ns) <=
           MAX(BRIDGED_GAP_NS, MIN(sample->value, LONGEST_BRIDGED_GAP_NS));
}

// The track has come to that time.
static void tell_open(struct walk *walk, struct walked_track *track, uint64_t ns)
{
    for (; track->told < track->open.count; track->told++) {
        struct walked_slice *slice = &track->open.items[track->told];
        if (slice->start_ns >= walk->filter->to_ns ||
            (ns <= walk->filter->from_ns && VEC_LAST(track->open).is_cut_at_start))
            return;
        walk->sink.open(walk->sink.context, slice, track->told ? slice - 1 : NULL);
    }
}

static void add_record(struct walked_track *track, struct bytes arguments)
{
    if (!arguments.size || !track->open.count)
        return;
    buffer_append(&track->arguments, arguments.data, arguments.size);
    argument_write(&track->arguments, &(struct argument){.type = ARGUMENT_NEXT_RECORD});
}

static void on_open(void *context, uint32_t id, struct slice *slice,
                    UNUSED const struct slice *parent, struct bytes arguments)
{
    struct walk *walk = context;
    struct walked_track *track = &walk->tracks[id];
    VEC_PUSH(track->open, {.track = id,
                           .function = slice->function,
                           .number = ++track->slices,
                           .start_ns = MAX(slice->start.ns, walk->filter->from_ns),
                           .is_cut_at_start = slice->start.ns < walk->filter->from_ns,
                           .arguments_start = track->arguments.count});
    add_record(track, arguments);
    tell_open(walk, track, slice->start.ns);
}

static void on_close(void *context, uint32_t id, UNUSED struct slice *piece, struct moment end,
                     struct bytes arguments)
{
    struct walk *walk = context;
    struct walked_track *track = &walk->tracks[id];
    struct walked_slice *slice = &VEC_LAST(track->open);
    tell_open(walk, track, end.ns);
    if (track->told == track->open.count) {
        add_record(track, arguments);
        slice->end_ns = MAX(MIN(end.ns, walk->filter->to_ns), slice->start_ns);
        slice->is_cut_at_end = end.ns > walk->filter->to_ns;
        size_t size = track->arguments.count - slice->arguments_start;
        walk->sink.close(
            walk->sink.context, slice, --track->told ? slice - 1 : NULL,
            (struct bytes){size ? track->arguments.items + slice->arguments_start : NULL, size});
    }
    track->arguments.count = slice->arguments_start;
    track->open.count--;
}

static void take_event(void *context, const struct event *event)
{
    struct walk *walk = context;
    struct walked_track *track = &walk->tracks[event->track];
    if (walk->wanted[event->track] || acts_on_tracks_below(event))
        nesting_take(&walk->nesting, event);
    if (event->kind <= EVENT_END || !walk->wanted[event->track])
        return;
    tell_open(walk, track, event->ns);
    if (event->kind == EVENT_DETAIL)
        add_record(track, event->arguments);
    else if (walk->sink.take)
        walk->sink.take(walk->sink.context, event);
}

void event_walk(const struct capture *capture, const struct filter *filter, const bool *tracks,
                struct walk_sink sink)
{
    const struct catalog *catalog = &capture->catalog;
    uint32_t count = track_count(catalog);
    struct walk walk = {
        .filter = filter,
        .sink = sink,
        .wanted = tracks,
        .tracks = NEW_ARRAY(struct walked_track, count),
        .nesting = {.catalog = catalog,
                    .sink = {.open = on_open, .close = on_close, .context = &walk}}};
    // The tracks above a wanted one can switch its recording off.
    SCOPED_MEMORY uint32_t *groups = NEW_ARRAY(uint32_t, count);
    for (uint32_t id = count; --id;)
        if (tracks[id] || groups[id])
            groups[id] = groups[track_at(catalog, id)->parent] = GROUP_FIRST_FREE;
    for (uint32_t id = 1; id < count; id++)
        if (track_at(catalog, id)->kind == TRACK_SYSTEM)
            groups[id] = GROUP_FIRST_FREE;

    struct replay *replay =
        replay_open(capture, groups, (struct event_sink){.take = take_event, .context = &walk});
    for (uint64_t next_ns = 0; next_ns != UINT64_MAX && !*sink.has_failed;)
        next_ns = replay_until(replay, MAX(next_ns, next_ns + STEP_NS));
    replay_close(replay);
    nesting_end(&walk.nesting, capture->end_ns);
    for (uint32_t id = 0; id < count; id++) {
        VEC_FREE(walk.tracks[id].open);
        buffer_free(&walk.tracks[id].arguments);
    }
    free(walk.tracks);
}
