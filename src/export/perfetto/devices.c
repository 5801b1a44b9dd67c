#include "export/perfetto/devices.h"

#include <inttypes.h>

#include "analysis/waits/device_waits.h"
#include "bare/text.h"
#include "capture/operation.h"
#include "export/perfetto/slices.h"

// Clocks that were aligned a little differently can make neighbours overlap by this much.
#define SLIGHT_OVERLAP_NS (2 * NS_PER_US)
// Bounds the search for a free row. Work beyond so many at once shares the last row.
#define MOST_QUEUE_ROWS 256

// Slices of one row may not overlap, so work that overlaps on a queue goes into further rows.
struct queue_row {
    uint64_t id; // a track's uuid, or an interned queue
    uint64_t end_ns;
};

typedef VEC(struct queue_row) queue_row_vec;

struct device_export {
    queue_row_vec *rows;                  // by track
    struct map numbers, contexts, stages; // by device, process and name
    struct device_waits waits;            // only for flows
};

// In the order of Perfetto's numbers.
static const char *const api_names[] = {"undefined", "opengl", "vulkan", "opencl", "cuda", "hip"};

static unsigned api_number(const char *name)
{
    unsigned number = COUNT_OF(api_names) - 1;
    while (number && !text_equal(api_names[number], name))
        number--;
    return number;
}

static void declare_field(struct buffer *out, unsigned as, const char *name, unsigned number,
                          unsigned type, const char *type_name)
{
    PROTO_MESSAGE (out, as) {
        proto_text(out, SCHEMA_NAME, name);
        if (type_name)
            proto_text(out, SCHEMA_EXTENDEE, ".perfetto.protos.TrackEvent");
        proto_number(out, SCHEMA_NUMBER, number);
        proto_number(out, SCHEMA_LABEL, type_name ? SCHEMA_OPTIONAL : SCHEMA_REPEATED);
        proto_number(out, SCHEMA_TYPE, type);
        if (type_name)
            proto_text(out, SCHEMA_TYPE_NAME, type_name);
    }
}

// Viewers before v55 count a field that nobody has declared as an error.
static void declare_extensions(struct buffer *out)
{
    static const char *const values[] = {"GPU_API_UNDEFINED", "GPU_API_OPEN_GL", "GPU_API_VULKAN",
                                         "GPU_API_OPEN_CL",   "GPU_API_CUDA",    "GPU_API_HIP"};
    proto_text(out, SCHEMA_NAME, "kymo/gpu_track_event.proto");
    proto_text(out, SCHEMA_PACKAGE, "perfetto.protos");
    PROTO_MESSAGE (out, SCHEMA_MESSAGE) {
        proto_text(out, SCHEMA_NAME, "GpuCorrelation");
        declare_field(out, SCHEMA_FIELD, "render_stage_submission_event_ids", CORRELATION_SUBMITTED,
                      SCHEMA_UINT64, NULL);
        declare_field(out, SCHEMA_FIELD, "render_stage_wait_event_ids", CORRELATION_AWAITED,
                      SCHEMA_UINT64, NULL);
    }
    PROTO_MESSAGE (out, SCHEMA_MESSAGE) {
        proto_text(out, SCHEMA_NAME, "GpuTrackEvent");
        declare_field(out, SCHEMA_EXTENSION, "gpu_correlation", TRACK_EVENT_CORRELATION,
                      SCHEMA_OF_MESSAGE, ".perfetto.protos.GpuCorrelation");
        declare_field(out, SCHEMA_EXTENSION, "gpu_api", TRACK_EVENT_API, SCHEMA_OF_ENUM,
                      ".perfetto.protos.GpuApi");
    }
    PROTO_MESSAGE (out, SCHEMA_ENUM) {
        proto_text(out, SCHEMA_NAME, "GpuApi");
        for (unsigned i = 0; i < COUNT_OF(values); i++)
            PROTO_MESSAGE (out, SCHEMA_VALUE) {
                proto_text(out, SCHEMA_NAME, values[i]);
                proto_number(out, SCHEMA_VALUE, i);
            }
    }
}

void devices_begin(struct trace *trace, const struct capture *capture)
{
    struct buffer *out = &trace->packets->batch;
    trace->devices = NEW(struct device_export);
    trace->devices->rows = NEW_ARRAY(queue_row_vec, track_count(trace->catalog));
    if (trace->links_by_flows)
        device_waits_load(&trace->devices->waits, capture);
    else if (device_calls_exist(trace->catalog) && !EXCHANGE(trace->packets->has_extensions, true))
        PACKET (trace->packets, trace->sequence)
            PROTO_MESSAGE (out, PACKET_EXTENSIONS)
                PROTO_MESSAGE (out, SCHEMA_SET)
                    PROTO_MESSAGE (out, SCHEMA_FILE)
                        declare_extensions(out);
}

// A flow is a chain, so waits that shared one would point at each other instead of at the work.
static uint64_t wait_flow(uint64_t work, uint64_t number)
{
    return hash_word(work) + number;
}

// For the same reason, each node of a graph has a flow of its own from the launch.
static uint64_t launch_flow(uint64_t work, uint64_t node)
{
    return node ? hash_word(work) - node : work;
}

static void write_flows(struct trace *trace, struct bytes arguments)
{
    struct device_waits *waits = &trace->devices->waits;
    struct device_link link;
    struct buffer *out = &trace->packets->batch;
    for (struct cursor in = cursor_over(arguments); device_link_read(&in, &link);) {
        if (link.is_wait)
            proto_fixed64(out, TRACK_EVENT_FLOW,
                          wait_flow(link.work, device_waits_match(waits, link.work)));
        for (uint64_t node = link.is_wait ? 0 : device_waits_nodes(waits, link.work); node; node--)
            proto_fixed64(out, TRACK_EVENT_FLOW, launch_flow(link.work, node - 1));
    }
}

void devices_write_links(struct trace *trace, struct bytes arguments)
{
    struct buffer *out = &trace->packets->batch;
    if (trace->links_by_flows) {
        write_flows(trace, arguments);
        return;
    }
    uint64_t api = 0;
    struct device_link link;
    PROTO_MESSAGE (out, TRACK_EVENT_CORRELATION) {
        for (struct cursor in = cursor_over(arguments); device_link_read(&in, &link);) {
            proto_number(out, link.is_wait ? CORRELATION_AWAITED : CORRELATION_SUBMITTED,
                         link.work);
            api = link.api;
        }
    }
    proto_number(out, TRACK_EVENT_API, api_number(catalog_text(trace->catalog, api)));
}

// Names a queue or a stage, and gives the id by which render stages refer to it.
static uint64_t intern_specification(struct trace *trace, const char *name)
{
    struct buffer *out = &trace->packets->batch;
    uint64_t id = trace->packets->uuids++;
    PACKET (trace->packets, trace->sequence)
        PROTO_MESSAGE (out, PACKET_INTERNED)
            PROTO_MESSAGE (out, INTERNED_GPU_SPECIFICATION) {
                proto_number(out, ENTRY_ID, id);
                proto_text(out, ENTRY_TEXT, name);
                proto_number(out, SPECIFICATION_CATEGORY, SPECIFICATION_COMPUTE);
            }
    return id;
}

static uint64_t describe_row(struct trace *trace, const struct track_item *queue, size_t number,
                             bool as_track)
{
    const struct catalog *catalog = trace->catalog;
    struct buffer *out = &trace->packets->batch;
    SCOPED_BUFFER(name);
    buffer_print(&name, "%s, %s", catalog_text(catalog, queue->command),
                 catalog_text(catalog, queue->name));
    if (!as_track)
        buffer_print(&name, " of %" PRIu64, trace_shown_id(trace, queue->pid));
    if (number)
        buffer_print(&name, " (%zu)", number + 1);
    if (!as_track)
        return intern_specification(trace, buffer_text(&name));
    uint64_t uuid = trace->packets->uuids++;
    PACKET (trace->packets, trace->sequence)
        PROTO_MESSAGE (out, PACKET_TRACK) {
            proto_number(out, DESCRIPTOR_UUID, uuid);
            proto_number(out, DESCRIPTOR_PARENT, trace->first_uuid + queue->parent);
            proto_text(out, DESCRIPTOR_NAME, buffer_text(&name));
        }
    return uuid;
}

static uint64_t assign_row(struct trace *trace, uint32_t track, struct operation *operation,
                           bool as_track)
{
    queue_row_vec *rows = &trace->devices->rows[track];
    uint64_t end_ns = operation->start_ns + operation->duration_ns;
    size_t number = 0;
    while (number < rows->count && number + 1 < MOST_QUEUE_ROWS &&
           rows->items[number].end_ns > MIN(operation->start_ns + SLIGHT_OVERLAP_NS, end_ns))
        number++;
    if (number == rows->count)
        VEC_PUSH(*rows,
                 {.id = describe_row(trace, track_at(trace->catalog, track), number, as_track)});
    struct queue_row *row = &rows->items[number];
    operation->start_ns = MAX(operation->start_ns, row->end_ns);
    operation->duration_ns = excess(end_ns, operation->start_ns);
    row->end_ns = operation->start_ns + operation->duration_ns;
    return row->id;
}

static void write_slice(struct trace *trace, const struct event *event,
                        const struct operation *operation, uint64_t uuid)
{
    struct buffer *out = &trace->packets->batch;
    struct device_waits *waits = &trace->devices->waits;
    for (unsigned type = TYPE_BEGIN; type <= TYPE_END; type++)
        PACKET (trace->packets, trace->sequence) {
            proto_number(out, PACKET_TIMESTAMP,
                         operation->start_ns + trace->shift_ns +
                             (type == TYPE_END ? operation->duration_ns : 0));
            PROTO_MESSAGE (out, PACKET_TRACK_EVENT) {
                proto_number(out, TRACK_EVENT_TYPE, type);
                proto_number(out, TRACK_EVENT_TRACK, uuid);
                if (type == TYPE_END)
                    continue;
                proto_text(
                    out, TRACK_EVENT_NAME,
                    catalog_text(trace->catalog, function_at(trace->catalog, event->id)->name));
                proto_text(out, TRACK_EVENT_CATEGORY_NAME,
                           operation->kind == OPERATION_RANGE ? SOURCE_MARKER : "gpu");
                trace_write_arguments(trace, operation->arguments);
                if (operation->id)
                    proto_fixed64(
                        out, TRACK_EVENT_FLOW,
                        launch_flow(operation->id, device_waits_match_node(waits, operation->id)));
                for (uint64_t wait = device_waits_ended_by(
                         waits, operation->id, operation->start_ns + operation->duration_ns);
                     wait; wait--)
                    proto_fixed64(out, TRACK_EVENT_FLOW, wait_flow(operation->id, wait));
            }
        }
}

static uint64_t context_of(struct trace *trace, const struct track_item *queue)
{
    struct buffer *out = &trace->packets->batch;
    uint64_t key = key_pair(queue->parent, queue->api),
             id = map_get(&trace->devices->contexts, key);
    if (id)
        return id;
    map_put(&trace->devices->contexts, key, id = trace->packets->uuids++);
    PACKET (trace->packets, trace->sequence)
        PROTO_MESSAGE (out, PACKET_INTERNED)
            PROTO_MESSAGE (out, INTERNED_GPU_CONTEXT) {
                proto_number(out, ENTRY_ID, id);
                proto_number(out, CONTEXT_PID, trace_shown_id(trace, queue->pid));
                proto_number(out, CONTEXT_API,
                             api_number(catalog_text(trace->catalog, queue->api)));
            }
    return id;
}

static void write_extra_text(struct buffer *out, const char *name, const char *text)
{
    PROTO_MESSAGE (out, STAGE_EXTRA) {
        proto_text(out, EXTRA_NAME, name);
        proto_text(out, EXTRA_VALUE, text);
    }
}

static void write_extra(struct buffer *out, const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    write_extra_text(out, name, text);
}

static void write_details(const struct trace *trace, const struct operation *operation)
{
    static const char *const shape_names[] = {ARG_SHAPE};
    struct buffer *out = &trace->packets->batch;
    uint64_t shape[COUNT_OF(shape_names)] = {0};
    struct argument argument;
    for (struct cursor in = cursor_over(operation->arguments); argument_read(&in, &argument);) {
        const char *name = catalog_text(trace->catalog, argument.name);
        if (argument.type == ARGUMENT_AWAITS)
            proto_number(out, STAGE_AWAITED, argument.value);
        if (argument.type == ARGUMENT_NAME)
            write_extra_text(out, name, catalog_text(trace->catalog, argument.value));
        else if (argument.type != ARGUMENT_KEY)
            write_extra(out, argument.type == ARGUMENT_AWAITS ? "waits_for" : name, argument.value);
        for (size_t i = 0; i < COUNT_OF(shape); i++)
            shape[i] = text_equal(name, shape_names[i]) ? argument.value : shape[i];
    }
    if (shape[0])
        PROTO_MESSAGE (out, STAGE_LAUNCH)
            for (unsigned part = 0; part < 2; part++)
                PROTO_MESSAGE (out, LAUNCH_GRID + part)
                    for (unsigned axis = 0; axis < 3; axis++)
                        proto_number(out, 1 + axis, shape[3 * part + axis]);
}

static void write_stage(struct trace *trace, const struct event *event,
                        const struct operation *operation, uint64_t queue_id)
{
    struct device_export *devices = trace->devices;
    struct buffer *out = &trace->packets->batch;
    const struct track_item *queue = track_at(trace->catalog, event->track);
    uint64_t name = function_at(trace->catalog, event->id)->name,
             context = context_of(trace, queue);
    // Before v55 the stage names the slice.
    if (!map_get(&devices->stages, name))
        map_put(&devices->stages, name,
                intern_specification(trace, catalog_text(trace->catalog, name)));
    if (!map_get(&devices->numbers, queue->command))
        map_put(&devices->numbers, queue->command, ++trace->packets->devices);
    // Without an id there would be no slice.
    uint64_t id = operation->id ? operation->id : trace->packets->uuids++;
    PACKET (trace->packets, trace->sequence) {
        proto_number(out, PACKET_TIMESTAMP, operation->start_ns + trace->shift_ns);
        PROTO_MESSAGE (out, PACKET_RENDER_STAGE) {
            proto_number(out, STAGE_ID, id);
            proto_number(out, STAGE_DURATION, operation->duration_ns);
            proto_number(out, STAGE_CONTEXT, context);
            proto_number(out, STAGE_DEVICE, map_get(&devices->numbers, queue->command) - 1);
            proto_number(out, STAGE_QUEUE, queue_id);
            proto_number(out, STAGE_KIND, map_get(&devices->stages, name));
            write_extra(out, "event_id", id);
            write_details(trace, operation);
        }
    }
}

void devices_write_operation(struct trace *trace, const struct event *event)
{
    struct operation operation = operation_read(event);
    if (operation.start_ns + operation.duration_ns < trace->filter->from_ns ||
        operation.start_ns > trace->filter->to_ns)
        return;
    trace->thinning->slices_by_length[duration_class(operation.duration_ns)]++;
    if (operation.duration_ns < trace->thinning->shortest_ns || !trace_has_room(trace))
        return;
    trace->thinning->slices_kept++;
    bool as_track = trace->links_by_flows || operation.kind == OPERATION_RANGE;
    uint64_t row = assign_row(trace, event->track, &operation, as_track);
    (as_track ? write_slice : write_stage)(trace, event, &operation, row);
}

void devices_end(struct trace *trace)
{
    struct device_export *devices = trace->devices;
    for (uint32_t id = 0; id < track_count(trace->catalog); id++)
        VEC_FREE(devices->rows[id]);
    struct map *maps[] = {&devices->numbers, &devices->contexts, &devices->stages};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    device_waits_free(&devices->waits);
    free(devices->rows);
    free(devices);
}
