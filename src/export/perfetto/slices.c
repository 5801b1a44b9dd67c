#include "export/perfetto/slices.h"

#include "export/perfetto/devices.h"

static const char *const category_names[] = {"",        "function", "region", "loop",
                                             "instant", "progress", "sample", "blocked"};

static void begin_sequence(struct trace *trace, struct slice_row *row, uint64_t ns)
{
    struct packets *packets = trace->packets;
    struct buffer *out = &packets->batch;
    uint64_t uuid = row->title ? packets->uuids++ : trace->first_uuid + row->track;
    row->sequence = ++packets->sequences;
    row->clock_ns = ns;
    if (row->title) {
        PACKET (packets, trace->sequence) {
            PROTO_MESSAGE (out, PACKET_TRACK) {
                proto_number(out, DESCRIPTOR_UUID, uuid);
                proto_number(out, DESCRIPTOR_PARENT, trace->first_uuid + row->track);
                proto_text(out, DESCRIPTOR_NAME, row->title);
            }
        }
    }
    PACKET (packets, row->sequence) {
        proto_number(out, PACKET_FLAGS, FLAG_STATE_CLEARED);
        PROTO_MESSAGE (out, PACKET_DEFAULTS) {
            proto_number(out, DEFAULTS_CLOCK, CLOCK_ID_SEQUENCE);
            PROTO_MESSAGE (out, DEFAULTS_TRACK_EVENT)
                proto_number(out, TRACK_EVENT_TRACK, uuid);
        }
        PROTO_MESSAGE (out, PACKET_CLOCK_SNAPSHOT) {
            packets_write_clock(out, CLOCK_ID_MONOTONIC, ns + trace->shift_ns);
            packets_write_clock(out, CLOCK_ID_SEQUENCE, ns + trace->shift_ns);
        }
    }
}

static ALWAYS_INLINE void write_time(struct buffer *out, struct slice_row *row, uint64_t ns)
{
    proto_number(out, PACKET_TIMESTAMP, excess(ns, row->clock_ns));
    row->clock_ns = MAX(row->clock_ns, ns);
}

// The packet of a function's beginning or end, which is so short that each length takes one byte.
// `name_id` is 0 for none.
static ALWAYS_INLINE void write_plain(struct packets *packets, struct slice_row *row, uint64_t ns,
                                      unsigned type, uint32_t name_id)
{
    uint8_t *packet = proto_begin_at(buffer_room(&packets->batch, 64), TRACE_PACKET),
            *at = proto_number_at(packet, PACKET_SEQUENCE, row->sequence);
    at = proto_number_at(at, PACKET_TIMESTAMP, excess(ns, row->clock_ns));
    uint8_t *event = proto_begin_at(at, PACKET_TRACK_EVENT);
    at = proto_number_at(event, TRACK_EVENT_TYPE, type);
    at = name_id ? proto_number_at(at, TRACK_EVENT_NAME_ID, name_id) : at;
    event[-1] = (uint8_t)(at - event);
    packet[-1] = (uint8_t)(at - packet);
    row->clock_ns = MAX(row->clock_ns, ns);
    packets->batch.count = (size_t)(at - packets->batch.items);
    if (UNLIKELY(packets->batch.count > BATCH_BYTES))
        packets_flush(packets);
}

void trace_write_arguments(struct trace *trace, struct bytes arguments)
{
    static const unsigned fields[] = {[ARGUMENT_INT] = ANNOTATION_INT,
                                      [ARGUMENT_UINT] = ANNOTATION_UINT,
                                      [ARGUMENT_POINTER] = ANNOTATION_POINTER,
                                      [ARGUMENT_BOOL] = ANNOTATION_BOOL,
                                      [ARGUMENT_AMOUNT] = ANNOTATION_UINT};
    struct buffer *out = &trace->packets->batch;
    struct argument argument;
    bool links_work = false;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        links_work |= argument.type == ARGUMENT_SUBMITS || argument.type == ARGUMENT_AWAITS;
        // Not as a flow's end: the viewer counts an end without a start as an error.
        if (argument.type == ARGUMENT_LINK_FROM || argument.type == ARGUMENT_LINK_TO)
            proto_fixed64(out, TRACK_EVENT_FLOW, argument.value);
        if (argument.type > ARGUMENT_AMOUNT)
            continue;
        PROTO_MESSAGE (out, TRACK_EVENT_ANNOTATION) {
            proto_text(out, ANNOTATION_NAME, trace_text(trace, argument.name));
            if (argument.type == ARGUMENT_STRING)
                proto_bytes(out, ANNOTATION_STRING, argument.text);
            else if (argument.type == ARGUMENT_NAME)
                proto_text(out, ANNOTATION_STRING, catalog_text(trace->catalog, argument.value));
            else if (argument.type == ARGUMENT_DOUBLE)
                proto_fixed64(out, ANNOTATION_DOUBLE, argument.value);
            else if (argument.type < COUNT_OF(fields))
                proto_number(out, fields[argument.type],
                             argument.type == ARGUMENT_BOOL ? argument.value != 0 : argument.value);
        }
    }
    if (links_work)
        devices_write_links(trace, arguments);
}

static ALWAYS_INLINE void intern(const struct trace *trace, const struct slice_row *row,
                                 unsigned table, uint64_t id, const char *text)
{
    struct buffer *out = &trace->packets->batch;
    if (!packets_must_intern(trace->packets, row->sequence, table, id))
        return;
    PACKET (trace->packets, row->sequence)
        PROTO_MESSAGE (out, PACKET_INTERNED)
            packets_intern_text(out, table, id,
                                (struct bytes){(const uint8_t *)text, strlen(text)});
}

static void write_named(struct trace *trace, struct slice_row *row, unsigned type,
                        const struct open_slice *slice, struct bytes arguments)
{
    struct buffer *out = &trace->packets->batch;
    uint64_t ns = MAX(slice->start_ns, trace->filter->from_ns);
    if (UNLIKELY(!row->sequence))
        begin_sequence(trace, row, ns);
    intern(trace, row, INTERNED_EVENT_NAME, slice->name + 1, trace_text(trace, slice->name));
    // Most slices by far are functions, so those go without a category.
    if (slice->category == CATEGORY_FUNCTION && !arguments.size) {
        write_plain(trace->packets, row, ns, type, slice->name + 1);
        return;
    }
    if (slice->category != CATEGORY_FUNCTION)
        intern(trace, row, INTERNED_CATEGORY, slice->category,
               slice->category < CATEGORY_SOURCES
                   ? category_names[slice->category]
                   : trace_text(trace, slice->category - CATEGORY_SOURCES));
    PACKET (trace->packets, row->sequence) {
        write_time(out, row, ns);
        PROTO_MESSAGE (out, PACKET_TRACK_EVENT) {
            proto_number(out, TRACK_EVENT_TYPE, type);
            proto_number(out, TRACK_EVENT_NAME_ID, slice->name + 1);
            if (slice->category != CATEGORY_FUNCTION)
                proto_number(out, TRACK_EVENT_CATEGORY, slice->category);
            if (arguments.size)
                trace_write_arguments(trace, arguments);
        }
    }
}

static void write_held_back(struct trace *trace, struct slice_row *row)
{
    for (; row->written < row->open.count; row->written++) {
        const struct open_slice *slice = &row->open.items[row->written];
        size_t start = row->written ? slice[-1].arguments_end : 0,
               size = slice->arguments_end - start;
        write_named(trace, row, TYPE_BEGIN, slice,
                    (struct bytes){size ? row->arguments.items + start : NULL, size});
    }
}

void slice_row_open(struct slice_row *row, uint32_t name, uint32_t category, uint64_t ns,
                    struct bytes arguments)
{
    buffer_append(&row->arguments, arguments.data, arguments.size);
    VEC_PUSH(row->open, {.start_ns = ns,
                         .name = name,
                         .category = category,
                         .arguments_end = row->arguments.count});
}

void slice_row_close(struct trace *trace, struct slice_row *row, uint64_t ns,
                     struct bytes arguments)
{
    struct buffer *out = &trace->packets->batch;
    uint64_t start_ns = MAX(VEC_LAST(row->open).start_ns, trace->filter->from_ns),
             end_ns = MIN(ns, trace->filter->to_ns);
    bool in_range = start_ns <= end_ns;
    if (in_range)
        trace->thinning->slices_by_length[duration_class(end_ns - start_ns)]++;
    if ((row->written == row->open.count ||
         (in_range && end_ns - start_ns >= trace->thinning->shortest_ns)) &&
        trace_has_room(trace)) {
        trace->thinning->slices_kept++;
        write_held_back(trace, row);
        if (!arguments.size) {
            write_plain(trace->packets, row, end_ns, TYPE_END, 0);
        } else {
            PACKET (trace->packets, row->sequence) {
                write_time(out, row, end_ns);
                PROTO_MESSAGE (out, PACKET_TRACK_EVENT) {
                    proto_number(out, TRACK_EVENT_TYPE, TYPE_END);
                    trace_write_arguments(trace, arguments);
                }
            }
        }
    }
    row->open.count--;
    row->written = MIN(row->written, row->open.count);
    row->arguments.count = row->open.count ? VEC_LAST(row->open).arguments_end : 0;
}

// A detail is drawn only if it has an arrow, and is named after that. 0 if it has none.
static uint64_t link_name(struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);)
        if (argument.type == ARGUMENT_LINK_FROM || argument.type == ARGUMENT_LINK_TO)
            return argument.name;
    return 0;
}

void slice_row_mark(struct trace *trace, struct slice_row *row, const struct event *event)
{
    struct buffer *out = &trace->packets->batch;
    uint64_t link = event->kind == EVENT_DETAIL ? link_name(event->arguments) : 0;
    if ((event->kind == EVENT_DETAIL && !link) || !trace_keeps_point(trace, event->ns))
        return;
    write_held_back(trace, row);
    if (event->kind == EVENT_INSTANT) {
        const struct function_item *function = function_at(trace->catalog, event->id);
        write_named(trace, row, TYPE_INSTANT,
                    &(struct open_slice){.start_ns = event->ns,
                                         .name = (uint32_t)function->name,
                                         .category = category_of(function)},
                    event->arguments);
        return;
    }
    if (!row->sequence)
        begin_sequence(trace, row, event->ns);
    PACKET (trace->packets, row->sequence) {
        write_time(out, row, event->ns);
        PROTO_MESSAGE (out, PACKET_TRACK_EVENT) {
            proto_number(out, TRACK_EVENT_TYPE, TYPE_INSTANT);
            proto_text(out, TRACK_EVENT_NAME,
                       link ? catalog_text(trace->catalog, link) : "events lost");
            if (link) {
                trace_write_arguments(trace, event->arguments);
                continue;
            }
            PROTO_MESSAGE (out, TRACK_EVENT_ANNOTATION) {
                proto_text(out, ANNOTATION_NAME, "count");
                proto_number(out, ANNOTATION_UINT, event->value);
            }
        }
    }
}

void slice_row_free(struct slice_row *row)
{
    free(row->title);
    VEC_FREE(row->open);
    buffer_free(&row->arguments);
}
