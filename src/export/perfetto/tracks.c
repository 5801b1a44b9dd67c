// Describes processes, threads and counters, and writes the counters' values.
#include <inttypes.h>

#include "base/units.h"
#include "export/perfetto/trace.h"

// Above the largest pid that Linux gives out, 2^22.
#define FIRST_SPARE_ID 5000000

// The viewer draws no arrows between machines, so all nodes are shown as one, and an id that
// another node has used is replaced.
uint64_t trace_shown_id(struct trace *trace, uint64_t id)
{
    struct packets *packets = trace->packets;
    uint64_t shown = trace->host ? map_get(&trace->shown_ids, id) : id;
    if (shown || !id)
        return shown;
    shown = map_get(&packets->taken_ids, id) ? FIRST_SPARE_ID + packets->spare_ids++ : id;
    map_put(&packets->taken_ids, id, 1);
    map_put(&trace->shown_ids, id, shown);
    return shown;
}

static void write_owner(struct trace *trace, const struct track_item *track)
{
    struct buffer *out = &trace->packets->batch;
    const char *name = catalog_text(trace->catalog, track->name);
    if (track->kind == TRACK_PROCESS) {
        PROTO_MESSAGE (out, DESCRIPTOR_PROCESS) {
            proto_number(out, OWNER_PID, trace_shown_id(trace, track->pid));
            proto_text(out, PROCESS_COMMAND, catalog_text(trace->catalog, track->command));
            SCOPED_BUFFER(title);
            buffer_print(&title, "%s", name);
            if (track->ranks)
                buffer_print(&title, " rank %" PRIu64, track->rank);
            if (trace->host)
                buffer_print(&title, " on %s", trace->host);
            proto_text(out, PROCESS_NAME, buffer_text(&title));
        }
    } else if (track->kind == TRACK_THREAD) {
        PROTO_MESSAGE (out, DESCRIPTOR_THREAD) {
            proto_number(out, OWNER_PID, trace_shown_id(trace, track->pid));
            proto_number(out, THREAD_TID, trace_shown_id(trace, track->tid));
            proto_text(out, THREAD_NAME, name);
        }
    } else {
        proto_text(out, DESCRIPTOR_NAME, name);
    }
}

static void write_unit(struct buffer *out, const char *unit)
{
    static const char *const known[] = {"ns", "count", "bytes"};
    for (unsigned i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(unit, known[i]) == 0) {
            proto_number(out, COUNTER_UNIT, i + 1);
            return;
        }
    }
    if (*unit)
        proto_text(out, COUNTER_UNIT_NAME, unit);
}

static uint64_t counter_uuid(const struct trace *trace, uint64_t counter)
{
    return trace->first_uuid + track_count(trace->catalog) + counter;
}

static void write_preamble(struct trace *trace, const struct capture *capture)
{
    struct buffer *out = &trace->packets->batch;
    trace->sequence = ++trace->packets->sequences;
    // Only the first capture gives a clock snapshot, since the nodes' calendars may disagree.
    // traced takes its own.
    if (trace->sequence == 1 && !trace->packets->producer)
        PACKET (trace->packets, trace->sequence) {
            PROTO_MESSAGE (out, PACKET_CLOCK_SNAPSHOT) {
                packets_write_clock(out, CLOCK_ID_MONOTONIC, capture->start_ns + trace->shift_ns);
                packets_write_clock(out, CLOCK_ID_REALTIME,
                                    fact_value(trace->catalog, FACT_CALENDAR_NS));
                proto_number(out, SNAPSHOT_PRIMARY, CLOCK_ID_MONOTONIC);
            }
        }
    PACKET (trace->packets, trace->sequence) {
        proto_number(out, PACKET_FLAGS, FLAG_STATE_CLEARED);
        PROTO_MESSAGE (out, PACKET_DEFAULTS) {
            proto_number(out, DEFAULTS_CLOCK, CLOCK_ID_MONOTONIC);
            PROTO_MESSAGE (out, DEFAULTS_SAMPLE) {
                PROTO_MESSAGE (out, SAMPLE_DEFAULTS_TIMEBASE) {
                    proto_number(out, TIMEBASE_FREQUENCY,
                                 fact_value(trace->catalog, FACT_SAMPLING_HZ));
                    proto_number(out, TIMEBASE_COUNTER, TIMEBASE_CPU_CLOCK);
                }
            }
        }
    }
}

void trace_begin(struct trace *trace, const struct capture *capture)
{
    const struct catalog *catalog = trace->catalog;
    struct buffer *out = &trace->packets->batch;
    write_preamble(trace, capture);
    // A session of traced holds the tracks of other runs too, so uuids start at a random place.
    trace->packets->uuids +=
        trace->packets->producer && !trace->packets->uuids ? hash_word(now_ns()) >> 1 : 0;
    trace->first_uuid = trace->packets->uuids;
    trace->packets->uuids += track_count(catalog) + counter_count(catalog);
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        if (!trace->filter->tracks[id] || track_at(catalog, id)->kind == TRACK_QUEUE)
            continue;
        PACKET (trace->packets, trace->sequence) {
            PROTO_MESSAGE (out, PACKET_TRACK) {
                proto_number(out, DESCRIPTOR_UUID, trace->first_uuid + id);
                write_owner(trace, track_at(catalog, id));
            }
        }
    }
}

void trace_describe_counter(struct trace *trace, uint64_t uuid, uint64_t parent_uuid,
                            const char *name, const char *unit)
{
    struct buffer *out = &trace->packets->batch;
    PACKET (trace->packets, trace->sequence) {
        PROTO_MESSAGE (out, PACKET_TRACK) {
            proto_number(out, DESCRIPTOR_UUID, uuid);
            proto_number(out, DESCRIPTOR_PARENT, parent_uuid);
            proto_text(out, DESCRIPTOR_NAME, name);
            PROTO_MESSAGE (out, DESCRIPTOR_COUNTER)
                write_unit(out, unit);
        }
    }
}

void trace_describe_counters(struct trace *trace)
{
    const struct catalog *catalog = trace->catalog;
    for (uint32_t id = 1; id < counter_count(catalog); id++) {
        const struct counter_item *counter = counter_at(catalog, id);
        if (trace->filter->tracks[counter->track])
            trace_describe_counter(
                trace, counter_uuid(trace, id), trace->first_uuid + counter->track,
                catalog_text(catalog, counter->name), catalog_text(catalog, counter->unit));
    }
}

void trace_write_value(struct trace *trace, uint64_t uuid, uint64_t ns, double value)
{
    struct buffer *out = &trace->packets->batch;
    if (!trace_keeps_point(trace, ns))
        return;
    PACKET (trace->packets, trace->sequence) {
        proto_number(out, PACKET_TIMESTAMP, ns + trace->shift_ns);
        PROTO_MESSAGE (out, PACKET_TRACK_EVENT) {
            proto_number(out, TRACK_EVENT_TYPE, TYPE_COUNTER);
            proto_number(out, TRACK_EVENT_TRACK, uuid);
            proto_fixed64(out, TRACK_EVENT_DOUBLE, double_bits(value));
        }
    }
}

void trace_write_counter(struct trace *trace, const struct event *event)
{
    if (trace->filter->tracks[counter_at(trace->catalog, event->id)->track])
        trace_write_value(trace, counter_uuid(trace, event->id), event->ns,
                          double_from_bits(event->value));
}
