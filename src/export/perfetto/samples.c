// Writes samples as PerfSample packets, from which the viewer draws flame graphs.
#include "analysis/summaries/frames.h"
#include "export/perfetto/trace.h"

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

// A frame without a mapping would lose its stack, so "no module" gets one too.
static void intern_mapping(struct trace *trace, uint64_t module)
{
    struct buffer *out = &trace->packets->batch;
    const struct module_item *item = module_at(trace->catalog, module);
    uint64_t id = module + 1;
    if (!packets_must_intern(trace->packets, trace->sequence, INTERNED_MAPPING, id))
        return;
    const char *path = catalog_text(trace->catalog, item->path ? item->path : item->name);
    SCOPED_BUFFER(build_id);
    for (const char *digits = catalog_text(trace->catalog, item->build_id); digits[0] && digits[1];
         digits += 2)
        buffer_fixed(&build_id, strtoul((char[]){digits[0], digits[1], 0}, NULL, 16), 1);
    packets_intern_text(out, INTERNED_MAPPING_PATH, id,
                        bytes_of(*path ? path + (*path == '/') : "[none]"));
    packets_intern_text(out, INTERNED_BUILD_ID, id, buffer_bytes(&build_id));
    PROTO_MESSAGE (out, INTERNED_MAPPING) {
        proto_number(out, ENTRY_ID, id);
        proto_number(out, MAPPING_BUILD_ID, id);
        proto_number(out, MAPPING_PATH, id);
    }
}

// The viewer knows no lines, so a function is one frame.
static void intern_frame(struct trace *trace, uint64_t function)
{
    struct buffer *out = &trace->packets->batch;
    const struct function_item *item = function_at(trace->catalog, function);
    uint64_t id = function + 1;
    if (!packets_must_intern(trace->packets, trace->sequence, INTERNED_FRAME, id))
        return;
    intern_mapping(trace, item->module);
    packets_intern_text(out, INTERNED_FUNCTION_NAME, id,
                        bytes_of(catalog_text(trace->catalog, item->name)));
    PROTO_MESSAGE (out, INTERNED_FRAME) {
        proto_number(out, ENTRY_ID, id);
        proto_number(out, FRAME_NAME, id);
        proto_number(out, FRAME_MAPPING, item->module + 1);
        proto_number(out, FRAME_ADDRESS, id);
    }
}

static void intern_callstack(struct trace *trace, uint32_t stack)
{
    struct buffer *out = &trace->packets->batch;
    frames_of_stack(trace->catalog, stack, &trace->frames);
    PROTO_MESSAGE (out, PACKET_INTERNED) {
        VEC_EACH (frame, trace->frames)
            intern_frame(trace, frame_at(trace->catalog, *frame)->function);
        PROTO_MESSAGE (out, INTERNED_CALLSTACK) {
            proto_number(out, ENTRY_ID, stack);
            VEC_EACH (frame, trace->frames)
                proto_number(out, CALLSTACK_FRAME, frame_at(trace->catalog, *frame)->function + 1);
        }
    }
}

void trace_write_sample(struct trace *trace, const struct event *event)
{
    struct buffer *out = &trace->packets->batch;
    const struct track_item *track = track_at(trace->catalog, event->track);
    if (!event->id || !trace_keeps_point(trace, event->ns))
        return;
    PACKET (trace->packets, trace->sequence) {
        proto_number(out, PACKET_TIMESTAMP, event->ns + trace->shift_ns);
        if (packets_must_intern(trace->packets, trace->sequence, INTERNED_CALLSTACK, event->id))
            intern_callstack(trace, event->id);
        PROTO_MESSAGE (out, PACKET_SAMPLE) {
            proto_number(out, SAMPLE_CPU, 0);
            proto_number(out, SAMPLE_PID, trace_shown_id(trace, track->pid));
            proto_number(out, SAMPLE_TID, trace_shown_id(trace, track->tid));
            proto_number(out, SAMPLE_CALLSTACK, event->id);
            proto_number(out, SAMPLE_MODE, SAMPLE_MODE_USER);
        }
    }
}
