#include "capture/epochs/coded_totals.h"
#include "capture/epochs/coding.h"
#include "capture/epochs/edges.h"

// clang-format off
#define SLICE_ROW(F) \
    F(function) F(node) F(sp) F(earlier_ns) F(tail_chain) F(kind) F(continued) F(is_unseen) \
    F(began_in_pause) F(counted) F(open_tail)
#define TRACK_ROW(F) \
    F(id) F(stack_low) F(stack_high) F(cost_owed_ps) F(awaited_name) F(is_hidden) F(stopped) \
    F(stopped_ns) F(first_fiber) F(fiber_base)
#define EVENT_ROW(F) F(node) F(event.kind) F(event.id) F(event.track) F(event.detail) F(event.value)
// clang-format on

// What all decoding needs.
struct limits {
    const struct catalog *catalog;
    size_t nodes;
    uint64_t end_ns;
};

static void put_moment(struct buffer *out, struct moment moment, uint64_t end_ns)
{
    put_time(out, moment.ns, end_ns);
    put_time(out, moment.net_ns, moment.ns);
}

static struct moment get_moment(struct cursor *in, uint64_t end_ns)
{
    uint64_t ns = get_time(in, end_ns);
    return (struct moment){.ns = ns, .net_ns = get_time(in, ns)};
}

static void put_slice(struct buffer *out, const struct slice *row, uint64_t end_ns)
{
    SLICE_ROW(PUT_FIELD);
    put_moment(out, row->start, end_ns);
}

static void get_slice(struct cursor *in, struct slice *row, const struct limits *limits)
{
    SLICE_ROW(GET_FIELD);
    row->start = get_moment(in, limits->end_ns);
    require(in, row->function < function_count(limits->catalog) && row->node < limits->nodes);
}

static void put_slices(struct buffer *out, slice_vec slices, uint64_t end_ns)
{
    PUT_EACH (slices)
        put_slice(out, row, end_ns);
}

static void get_slices(struct cursor *in, slice_vec *slices, const struct limits *limits)
{
    GET_EACH (*slices)
        get_slice(in, row, limits);
}

static bool is_track(const struct limits *limits, uint64_t track)
{
    return track && track < track_count(limits->catalog);
}

static void put_pauses(struct buffer *out, const struct pauses *pauses)
{
    buffer_varint(out, pauses->by_track.count);
    VEC_EACH (list, pauses->by_track) {
        uint64_t ns = 0;
        PUT_EACH (*list) {
            buffer_varint(out, row->start_ns - ns);
            buffer_varint(out, row->end_ns - row->start_ns);
            PUT_FIELD(recorded_ns);
            ns = row->end_ns;
        }
    }
}

static void get_pauses(struct cursor *in, struct pauses *pauses, const struct limits *limits)
{
    uint64_t tracks = cursor_varint(in);
    require(in, tracks <= track_count(limits->catalog));
    while (pauses->by_track.count < tracks && !in->failed) {
        pause_vec *list = VEC_ADD(pauses->by_track);
        uint64_t ns = 0;
        GET_EACH (*list) {
            row->start_ns = ns + cursor_varint(in);
            row->end_ns = row->start_ns + cursor_varint(in);
            GET_FIELD(recorded_ns);
            require(in, ns <= row->start_ns && row->start_ns <= row->end_ns &&
                            row->recorded_ns <= row->end_ns - row->start_ns);
            ns = row->end_ns;
        }
    }
}

static void put_crossings(struct buffer *out, const struct crossings *crossings, uint64_t end_ns)
{
    PUT_EACH (crossings->calls) {
        PUT_FIELD(track);
        PUT_FIELD(is_finished);
        put_slice(out, &row->slice, end_ns);
        put_moment(out, row->end, end_ns);
    }
    uint64_t ns = end_ns;
    PUT_EACH (crossings->events) {
        EVENT_ROW(PUT_FIELD);
        put_time(out, row->event.ns, ns);
        ns = row->event.ns;
        size_t size = row->event.arguments.size;
        buffer_sized(out, size ? crossings->arguments.items + row->arguments_at : NULL, size);
    }
}

static void get_crossings(struct cursor *in, struct crossings *crossings,
                          const struct limits *limits)
{
    GET_EACH (crossings->calls) {
        GET_FIELD(track);
        GET_FIELD(is_finished);
        get_slice(in, &row->slice, limits);
        row->end = get_moment(in, limits->end_ns);
        require(in, is_track(limits, row->track));
    }
    uint64_t ns = limits->end_ns;
    GET_EACH (crossings->events) {
        struct event *event = &row->event;
        EVENT_ROW(GET_FIELD);
        event->ns = ns = get_time(in, ns);
        event->arguments = cursor_sized(in);
        row->arguments_at = crossings->arguments.count;
        buffer_append(&crossings->arguments, event->arguments.data, event->arguments.size);
        require(in, (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED ||
                     event->kind == EVENT_OPERATION) &&
                        row->node < limits->nodes && is_track(limits, event->track) &&
                        event_has_valid_references(limits->catalog, event));
    }
}

static void put_counters(struct buffer *out, const struct edges *edges, uint64_t end_ns)
{
    uint64_t id = 0;
    PUT_EACH (edges->counters) {
        buffer_varint(out, row->id - id);
        id = row->id;
        put_time(out, row->held.since_ns, end_ns);
        PUT_FIELD(was_read);
        PUT_DOUBLE(held.value);
        PUT_DOUBLE(held.left_out);
        buffer_varint(out, row->held.first.ns != 0);
        if (row->held.first.ns) {
            put_time(out, row->held.first.ns, row->held.since_ns);
            PUT_DOUBLE(held.first.value);
            PUT_DOUBLE(held.first.left_out);
        }
    }
}

static void get_counters(struct cursor *in, struct edges *edges, const struct limits *limits)
{
    uint32_t id = 0;
    GET_EACH (edges->counters) {
        row->id = id += (uint32_t)cursor_varint(in);
        row->held.since_ns = get_time(in, limits->end_ns);
        GET_FIELD(was_read);
        GET_DOUBLE(held.value);
        GET_DOUBLE(held.left_out);
        if (cursor_varint(in)) {
            row->held.first.ns = get_time(in, row->held.since_ns);
            GET_DOUBLE(held.first.value);
            GET_DOUBLE(held.first.left_out);
        }
        require(in, id && id < counter_count(limits->catalog));
    }
}

void edges_encode(const struct edges *edges, uint64_t end_ns, struct buffer *out)
{
    totals_encode(&edges->paths, out);
    put_pauses(out, &edges->paths.pauses);
    put_crossings(out, &edges->crossings, end_ns);
    put_counters(out, edges, end_ns);
    PUT_EACH (edges->tracks) {
        TRACK_ROW(PUT_FIELD);
        put_moment(out, row->now, end_ns);
        put_slices(out, row->open, end_ns);
    }
    PUT_EACH (edges->stacks) {
        PUT_FIELD(key);
        PUT_FIELD(suspended.since_ns);
        put_slices(out, row->suspended.frames, end_ns);
    }
    PUT_EACH (edges->demoted)
        buffer_varint(out, *row);
    buffer_varint(out, edges->has_stopped);
}

void edges_decode(struct edges *edges, const struct catalog *catalog, uint64_t end_ns,
                  struct cursor *in)
{
    *edges = (struct edges){0};
    totals_decode(&edges->paths, catalog, in);
    const struct limits limits = {
        .catalog = catalog, .nodes = edges->paths.nodes.count, .end_ns = end_ns};
    get_pauses(in, &edges->paths.pauses, &limits);
    get_crossings(in, &edges->crossings, &limits);
    get_counters(in, edges, &limits);
    GET_EACH (edges->tracks) {
        TRACK_ROW(GET_FIELD);
        row->now = get_moment(in, end_ns);
        get_slices(in, &row->open, &limits);
        require(in, is_track(&limits, row->id) && (row->open.count || !row->awaited_name));
    }
    GET_EACH (edges->stacks) {
        GET_FIELD(key);
        GET_FIELD(suspended.since_ns);
        get_slices(in, &row->suspended.frames, &limits);
        require(in, row->suspended.frames.count > 0);
    }
    GET_EACH (edges->demoted)
        *row = cursor_varint(in);
    edges->has_stopped = cursor_varint(in) != 0;
}
