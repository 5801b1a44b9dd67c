// Fills a tile from events.
#include "analysis/waits/wait_order.h"
#include "capture/operation.h"
#include "capture/pauses.h"
#include "capture/python_event.h"
#include "capture/track_nesting.h"
#include "capture/wait.h"
#include "export/timeline/arrows.h"
#include "export/timeline/seek.h"

// A gap between samples up to this, or up to a sample's own length, is the sampling clock's jitter.
#define JITTER_NS (10 * NS_PER_MS)
// Samples, waits and a device's work are reported after their end, so reading goes on past the
// tile.
#define AHEAD_WORK (ANSWER_WORK / 8)
// Ranges may overlap on a queue, and so get rows of their own.
#define MOST_QUEUE_ROWS 8

struct lane_reading {
    struct lane_tile *lane;
    uint32_t depth;
    uint32_t hook_depth;        // of the outermost open call of MPI or I/O, from 1; 0 if none
    enum lane_state hook_state; // which of the two
    uint64_t hook_counted_ns;   // until when that call's state has been added
    uint64_t sampled_ns;        // the time of the last sample
    uint64_t slept_ns;          // in waits since then
    uint64_t reported_ns;       // of the last sample, wait or operation
    uint64_t charted_ns;        // the end of the row of samples
    struct wait unfinished;     // a long wait, as far as its parts have told
    uint64_t queue_ends_ns[MOST_QUEUE_ROWS];
};

struct filling {
    struct tile *tile;
    struct timeline_part *part;
    struct lane_reading *readings; // by lane
    uint32_t *lanes;               // by track: its lane, plus 1
    uint32_t *groups;
    struct map counters; // likewise
    struct nesting nesting;
    struct wait_order order;
    struct pauses pauses;
    bool is_sampled;
    bool cuts_calls; // the calls that end now only do so because the reading does
};

static struct lane_reading *reading_of(const struct filling *work, uint32_t track)
{
    return work->lanes[track] ? &work->readings[work->lanes[track] - 1] : NULL;
}

static ALWAYS_INLINE void on_open(void *context, uint32_t track, struct slice *slice,
                                  UNUSED const struct slice *parent, struct bytes arguments)
{
    struct filling *work = context;
    struct lane_reading *reading = &work->readings[work->lanes[track] - 1];
    reading->depth++;
    // Sources report their calls as regions.
    if (LIKELY(slice->kind != FUNCTION_REGION))
        return;
    uint64_t ns = to_timeline(work->tile->clock, slice->start.ns);
    enum lane_state state = part_function_state(work->part, slice->function);
    if (state != LANE_RUNNING && !reading->hook_depth) {
        reading->hook_depth = reading->depth;
        reading->hook_state = state;
        reading->hook_counted_ns = ns;
    }
    if (arguments.size && work->tile->has_boxes)
        tile_add_links(work->tile, reading->lane, reading->depth - 1, ns, arguments);
}

static void count_hook(struct filling *work, struct lane_reading *reading, uint64_t until_ns)
{
    tile_add_state(work->tile, reading->lane, reading->hook_state, reading->hook_counted_ns,
                   until_ns, 1);
    reading->hook_counted_ns = MAX(reading->hook_counted_ns, until_ns);
}

static ALWAYS_INLINE void on_close(void *context, uint32_t track, struct slice *slice,
                                   struct moment end, struct bytes arguments)
{
    struct filling *work = context;
    const struct tile *tile = work->tile;
    struct lane_reading *reading = &work->readings[work->lanes[track] - 1];
    struct box box = {.start_ns = to_timeline(tile->clock, slice->start.ns),
                      .end_ns = to_timeline(tile->clock, end.ns),
                      .name = box_name(NAME_OF_FUNCTION, slice->function),
                      .count = !work->cuts_calls};
    if (UNLIKELY(arguments.size) && box.end_ns >= tile->from_ns &&
        tile_add_links(tile, reading->lane, reading->depth - 1, box.end_ns, arguments))
        tile_add_state(tile, reading->lane, LANE_DEVICE_WAIT, box.start_ns, box.end_ns, 1);
    if (UNLIKELY(reading->depth == reading->hook_depth)) {
        count_hook(work, reading, box.end_ns);
        reading->hook_depth = 0;
    }
    if (--reading->depth < TILE_MOST_DEPTH && tile->has_boxes && box.end_ns >= tile->from_ns &&
        box.start_ns < tile->to_ns)
        tile_add_box(tile, VEC_REACH(reading->lane->calls, reading->depth), box);
}

static bool is_in_mpi_call(const struct lane_reading *reading)
{
    return reading->hook_depth && reading->hook_state == LANE_MPI;
}

// Time that neither samples nor waits account for: the thread had no core, or ran unseen.
static void count_unseen(struct filling *work, struct lane_reading *reading, uint64_t ns,
                         uint64_t cpu_ns)
{
    uint64_t gap_ns = excess(ns, reading->sampled_ns),
             unseen_ns = excess(gap_ns, reading->slept_ns + cpu_ns);
    if (work->is_sampled && unseen_ns > MAX(JITTER_NS, cpu_ns / 4))
        tile_add_state(work->tile, reading->lane, LANE_UNSEEN, reading->sampled_ns, ns,
                       (double)unseen_ns / (double)gap_ns);
    reading->sampled_ns = ns;
    reading->slept_ns = 0;
}

static void take_sample(struct filling *work, struct lane_reading *reading,
                        const struct event *event, uint64_t ns)
{
    count_unseen(work, reading, ns, event->value);
    // Failed polls, and calls beyond the overhead cap, have no slice.
    if (!is_in_mpi_call(reading) && part_stack_is_in_mpi(work->part, event->id))
        tile_add_state(work->tile, reading->lane, LANE_MPI, excess(ns, event->value), ns, 1);
}

static void add_wait(struct filling *work, struct lane_reading *reading, const struct wait *wait,
                     uint32_t stack)
{
    const struct tile *tile = work->tile;
    uint64_t start_ns = to_timeline(tile->clock, wait->start_ns),
             end_ns = to_timeline(tile->clock, wait->end_ns);
    enum lane_state state = lane_state_of_wait(wait->kind);
    double share = (double)wait->waited_ns / (double)MAX(wait->end_ns - wait->start_ns, 1);
    if (!(wait->flags & WAIT_SPINS))
        reading->slept_ns +=
            (uint64_t)(share * (double)excess(end_ns, MAX(start_ns, reading->sampled_ns)));
    // A read that waits for a pipe is no longer I/O. Any other wait is part of its call.
    bool is_covered = reading->hook_depth && (is_in_mpi_call(reading) || state != LANE_PEER);
    if (reading->hook_depth && !is_covered && !(wait->flags & WAIT_SUM)) {
        count_hook(work, reading, start_ns);
        reading->hook_counted_ns = MAX(reading->hook_counted_ns, end_ns);
    }
    if (!is_covered)
        tile_add_state(tile, reading->lane,
                       part_stack_is_in_mpi(work->part, stack) ? LANE_MPI : state, start_ns, end_ns,
                       share);
    if (!tile->has_boxes || wait->flags & WAIT_SUM)
        return;
    if (wait->kind != WAIT_START)
        tile_add_box(tile, &reading->lane->waits,
                     (struct box){.start_ns = start_ns,
                                  .end_ns = end_ns,
                                  .name = box_name(NAME_OF_WAIT, wait->kind),
                                  .count = 1});
    tile_add_arrow(tile, reading->lane,
                   (struct arrow){.from_ns = to_timeline(tile->clock, wait->waker_ns),
                                  .to_ns = end_ns,
                                  .from_track = wait->waker});
}

static void take_wait(struct filling *work, struct lane_reading *reading, const struct event *event)
{
    struct wait wait = wait_read(event), *unfinished = &reading->unfinished;
    if (wait.flags & WAIT_PART) {
        wait.start_ns = unfinished->end_ns ? unfinished->start_ns : wait.start_ns;
        wait.end_ns = MAX(wait.end_ns, wait.start_ns);
        wait.waited_ns = wait.end_ns - wait.start_ns;
        *unfinished = wait;
        return;
    }
    *unfinished = (struct wait){0};
    add_wait(work, reading, &wait, event->id);
}

// A sample stands for the time before it.
static void chart_sample(void *context, const struct event *event)
{
    struct filling *work = context;
    struct lane_reading *reading = reading_of(work, event->track);
    uint64_t ns = to_timeline(work->tile->clock, event->ns),
             start_ns = MAX(excess(ns, event->value), reading->lane->start_ns);
    if (reading->charted_ns && start_ns <= reading->charted_ns + JITTER_NS)
        start_ns = reading->charted_ns;
    if (start_ns >= ns)
        return;
    reading->charted_ns = ns;
    tile_add_box(work->tile, &reading->lane->samples,
                 (struct box){.start_ns = start_ns,
                              .end_ns = ns,
                              .name = box_stack(event->id, event->kind == EVENT_BLOCKED),
                              .count = 1});
}

static void take_operation(struct filling *work, struct lane_reading *reading,
                           const struct event *event)
{
    const struct tile *tile = work->tile;
    struct lane_tile *lane = reading->lane;
    struct operation operation = operation_read(event);
    uint64_t start_ns = to_timeline(tile->clock, operation.start_ns),
             end_ns = start_ns + operation.duration_ns;
    reading->reported_ns = start_ns;
    if (operation.kind != OPERATION_RANGE)
        tile_add_state(tile, lane, LANE_DEVICE, start_ns, end_ns, 1);
    size_t row = 0;
    while (row + 1 < MOST_QUEUE_ROWS && reading->queue_ends_ns[row] > start_ns)
        row++;
    reading->queue_ends_ns[row] = end_ns;
    if (!tile->has_boxes || end_ns < tile->from_ns || start_ns >= tile->to_ns)
        return;
    tile_add_box(tile, VEC_REACH(lane->calls, row),
                 (struct box){.start_ns = start_ns,
                              .end_ns = end_ns,
                              .name = box_name(NAME_OF_FUNCTION, event->id),
                              .count = 1});
    tile_add_arrow(tile, lane,
                   (struct arrow){.from_ns = excess(start_ns, operation.delay_ns),
                                  .to_ns = start_ns,
                                  .from_track = (uint32_t)operation.launcher,
                                  .is_launch = true});
    if (operation.id)
        tile_add_work_end(tile, lane, (uint32_t)row, end_ns, operation.id);
}

static void take_python(const struct tile *tile, struct lane_tile *lane, const struct event *event)
{
    struct python_event python = python_event_read(event);
    tile_add_box(tile, &lane->python,
                 (struct box){.start_ns = to_timeline(tile->clock, python.start_ns),
                              .end_ns = to_timeline(tile->clock, python.end_ns),
                              .name = python.kind == PYTHON_COLLECTION
                                          ? box_name(NAME_OF_OTHER, OTHER_COLLECTION)
                                          : box_name(NAME_OF_CALLBACK, python.name),
                              .count = 1});
}

static void take_for_lane(struct filling *work, struct lane_reading *reading,
                          const struct event *event)
{
    const struct tile *tile = work->tile;
    uint64_t ns = to_timeline(tile->clock, event->ns);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED) {
        reading->reported_ns = ns;
        if (event->kind == EVENT_SAMPLE)
            take_sample(work, reading, event, ns);
        else
            take_wait(work, reading, event);
        if (tile->has_boxes)
            wait_order_take(&work->order, event);
    } else if (event->kind == EVENT_OPERATION) {
        take_operation(work, reading, event);
    } else if (event->kind == EVENT_DETAIL) {
        tile_add_links(tile, reading->lane, MAX(reading->depth, 1) - 1, ns, event->arguments);
    } else if (event->kind == EVENT_PYTHON && tile->has_boxes) {
        take_python(tile, reading->lane, event);
    } else if ((event->kind == EVENT_INSTANT || event->kind == EVENT_LOSS) && tile->has_boxes) {
        tile_add_box(tile, &reading->lane->marks,
                     (struct box){.start_ns = ns,
                                  .end_ns = ns,
                                  .name = event->kind == EVENT_LOSS
                                              ? box_name(NAME_OF_OTHER, OTHER_LOSS)
                                              : box_name(NAME_OF_FUNCTION, event->id),
                                  .count = 1});
    }
}

static void take_event(void *context, const struct event *event)
{
    struct filling *work = context;
    struct lane_reading *reading = reading_of(work, event->track);
    uint64_t counter = event->kind == EVENT_COUNTER ? map_get(&work->counters, event->id) : 0;
    double value = double_from_bits(event->value);
    if (counter)
        tile_add_reading(work->tile, &work->tile->counters.items[counter - 1],
                         (struct counter_column){.ns = to_timeline(work->tile->clock, event->ns),
                                                 .last = value,
                                                 .least = value,
                                                 .most = value});
    bool is_control =
        event->kind == EVENT_SWITCH || event->kind == EVENT_DEMOTED || event->kind == EVENT_CLOSE;
    if (is_control)
        pauses_take(&work->pauses, work->part->catalog, event);
    if (reading || is_control)
        nesting_take(&work->nesting, event);
    if (reading && event->kind > EVENT_END)
        take_for_lane(work, reading, event);
}

static void take_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    struct filling *work = context;
    if (work->lanes[decoder->event.track])
        nesting_take_calls(&work->nesting,
                           (struct slice_sink){.open = on_open, .close = on_close, .context = work},
                           decoder, before_ns);
    else
        skip_calls(NULL, decoder, before_ns);
}

// A lane that has all its reports is read no further, so that a busy one does not use up the work
// that finding the end of another's wait takes.
static bool has_all_reports(void *context)
{
    struct filling *work = context;
    bool has_all = true;
    for (size_t i = 0; i < work->tile->lanes.count; i++) {
        const struct lane_reading *reading = &work->readings[i];
        const struct lane_tile *lane = reading->lane;
        if (reading->reported_ns >= MIN(work->tile->to_ns, lane->end_ns) ||
            lane->start_ns >= work->tile->to_ns || lane->end_ns <= work->tile->from_ns)
            work->groups[lane->track] = GROUP_LEFT_OUT;
        else
            has_all = false;
    }
    return has_all;
}

static void choose_tracks(struct filling *work)
{
    const struct catalog *catalog = work->part->catalog;
    struct tile *tile = work->tile;
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(catalog)),
                       *has_user_counters = NEW_ARRAY(bool, track_count(catalog));
    for (uint32_t i = 0; i < tile->lanes.count; i++) {
        work->readings[i].lane = &tile->lanes.items[i];
        work->lanes[tile->lanes.items[i].track] = i + 1;
        wanted[tile->lanes.items[i].track] = true;
    }
    for (size_t i = 0; i < tile->counters.count; i++) {
        const struct counter_item *counter = counter_at(catalog, tile->counters.items[i].counter);
        map_put(&work->counters, tile->counters.items[i].counter, i + 1);
        wanted[counter->track] = true;
        has_user_counters[counter->track] |= !counter->unit;
    }
    // Any thread of its process can set one of those.
    for (uint32_t id = 1; id < track_count(catalog); id++)
        wanted[id] |= has_user_counters[track_at(catalog, id)->parent];
    work->groups = groups_by_track(catalog, wanted);
}

static void add_pauses(struct filling *work, struct lane_tile *lane)
{
    const struct tile *tile = work->tile;
    for (uint64_t id = lane->track; id && work->pauses.by_track.count;
         id = track_at(work->part->catalog, id)->parent) {
        if (id >= work->pauses.by_track.count)
            continue;
        VEC_EACH (pause, work->pauses.by_track.items[id])
            tile_add_state(tile, lane, LANE_PAUSED, to_timeline(tile->clock, pause->start_ns),
                           to_timeline(tile->clock, pause->end_ns),
                           1 - (double)pause->recorded_ns /
                                   (double)MAX(pause->end_ns - pause->start_ns, 1));
    }
}

static void finish_lane(struct filling *work, struct lane_reading *reading)
{
    if (reading->unfinished.end_ns)
        add_wait(work, reading, &reading->unfinished, 0);
    if (track_at(work->part->catalog, reading->lane->track)->kind == TRACK_THREAD)
        count_unseen(work, reading, MIN(work->tile->to_ns, reading->lane->end_ns), 0);
    add_pauses(work, reading->lane);
    tile_settle_states(work->tile, reading->lane);
}

static void read_tile(struct filling *work, struct seek *seek)
{
    struct tile *tile = work->tile;
    for (size_t i = 0; i < tile->lanes.count; i++)
        work->readings[i].sampled_ns =
            MAX(to_timeline(tile->clock, seek->start_ns), tile->lanes.items[i].start_ns);
    uint64_t to_ns = to_capture(tile->clock, tile->to_ns);
    while (seek_step(seek, to_ns) && seek->read_ns < to_ns &&
           work->part->timeline->work < ANSWER_WORK)
        continue;
    tile->to_ns = MIN(tile->to_ns, MAX(to_timeline(tile->clock, seek->read_ns), tile->from_ns));
    seek_ahead(seek, AHEAD_WORK, has_all_reports);
}

void tile_fill_from_events(struct tile *tile)
{
    const struct catalog *catalog = tile->part->catalog;
    struct filling work = {
        .tile = tile,
        .part = tile->part,
        .readings = NEW_ARRAY(struct lane_reading, tile->lanes.count),
        .lanes = NEW_ARRAY(uint32_t, track_count(catalog)),
        .nesting = {.catalog = catalog,
                    .sink = {.open = on_open, .close = on_close, .context = &work}},
        .order.sink = {.take = chart_sample, .context = &work},
        .is_sampled = fact_value(catalog, FACT_SAMPLING_HZ)};
    choose_tracks(&work);
    struct event_sink sink = {.take = take_event, .take_calls = take_calls, .context = &work};
    struct seek seek;
    if (seek_open(&seek, tile->part, work.groups, sink, to_capture(tile->clock, tile->from_ns))) {
        read_tile(&work, &seek);
        seek_close(&seek);
    } else {
        tile->to_ns = tile->from_ns;
    }
    uint64_t end_ns = to_capture(tile->clock, tile->to_ns);
    work.cuts_calls = end_ns < tile->part->capture->end_ns;
    nesting_end(&work.nesting, MIN(end_ns, tile->part->capture->end_ns));
    wait_order_end(&work.order);
    for (size_t i = 0; i < tile->lanes.count; i++)
        finish_lane(&work, &work.readings[i]);
    pauses_free(&work.pauses);
    map_free(&work.counters);
    free(work.groups);
    free(work.lanes);
    free(work.readings);
}
