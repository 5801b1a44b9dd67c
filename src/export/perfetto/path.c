#include "export/perfetto/path.h"

#include "analysis/path/critical_path.h"
#include "analysis/path/path_text.h"
#include "export/perfetto/slices.h"

// A slice lasts while the path stays on one track, and one function has most of each span.
struct path_writer {
    struct trace trace;
    const struct wait_graph *graph;
    struct slice_row row;
    struct map names; // by track and function
    id_vec functions; // for span_main_function
    struct buffer arguments;
    uint32_t name, category;
};

bool run_has_several_tracks(const struct run *run)
{
    size_t count = 0;
    VEC_EACH (capture, *run)
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
            count += track_at(&capture->catalog, id)->kind >= TRACK_THREAD;
    return count > 1;
}

static void write_part(void *context, uint64_t start_ns, uint64_t end_ns)
{
    struct path_writer *writer = context;
    slice_row_open(&writer->row, writer->name, writer->category, start_ns,
                   buffer_bytes(&writer->arguments));
    slice_row_close(&writer->trace, &writer->row, end_ns, (struct bytes){0});
}

// Its name is no function's alone, so that queries for a function's slices do not count it.
static void write_slice(struct path_writer *writer, uint32_t track, uint32_t function,
                        uint64_t from_ns, uint64_t to_ns)
{
    const struct wait_graph *graph = writer->graph;
    writer->name = (uint32_t)map_get(&writer->names, key_pair(track, function));
    if (!writer->name) {
        SCOPED_MEMORY char *who = graph_track_name(graph, track);
        SCOPED_MEMORY char *name = text_format("%s: %s", who, span_function_name(graph, function));
        writer->name = trace_string(&writer->trace, name);
        map_put(&writer->names, key_pair(track, function), writer->name);
    }
    stretches_each_part(&graph->stretches, from_ns, to_ns, write_part, writer);
    writer->arguments.count = 0;
}

static void write_segment(struct path_writer *writer, const struct path_segment *segment)
{
    const struct wait_graph *graph = writer->graph;
    if (!segment->track)
        return;
    if (segment->wait) {
        const char *kind = wait_kind_name(graph->waits.items[segment->wait].kind);
        argument_write(
            &writer->arguments,
            &(struct argument){.name = trace_string(&writer->trace, "after"),
                               .type = ARGUMENT_STRING,
                               .text = {.data = (const uint8_t *)kind, .size = strlen(kind)}});
    }
    uint64_t from_ns = segment->from_ns;
    uint32_t current = 0;
    for (uint32_t i = graph_span_at(graph, segment->track, from_ns);
         i < graph->tracks.items[segment->track].end_span &&
         graph->spans.items[i].start_ns < segment->to_ns;
         i++) {
        uint32_t function = span_main_function(graph, &graph->spans.items[i], &writer->functions);
        if (function && current && function != current) {
            write_slice(writer, segment->track, current, from_ns, graph->spans.items[i].start_ns);
            from_ns = graph->spans.items[i].start_ns;
        }
        current = function ? function : current;
    }
    write_slice(writer, segment->track, current, from_ns, segment->to_ns);
}

void trace_write_path(struct packets *packets, struct thinning *thinning,
                      const struct profile *profile)
{
    struct path_writer writer = {.trace = {.packets = packets,
                                           .thinning = thinning,
                                           .catalog = profile->parts.items->catalog,
                                           .filter = &(struct filter){.to_ns = UINT64_MAX},
                                           .sequence = ++packets->sequences},
                                 .graph = profile_graph(profile),
                                 .row = {.title = text_copy("Critical path")}};
    // The viewer hides a track without a parent among the system's counters.
    writer.trace.first_uuid = packets->uuids++;
    PACKET (packets, writer.trace.sequence) {
        PROTO_MESSAGE (&packets->batch, PACKET_TRACK) {
            proto_number(&packets->batch, DESCRIPTOR_UUID, writer.trace.first_uuid);
            proto_text(&packets->batch, DESCRIPTOR_NAME, writer.row.title);
        }
    }
    writer.category = CATEGORY_SOURCES + trace_string(&writer.trace, "critical_path");
    if (writer.graph->has_order)
        VEC_EACH (segment, profile_path(profile)->segments)
            write_segment(&writer, segment);
    slice_row_free(&writer.row);
    strings_free(&writer.trace.own_strings);
    map_free(&writer.names);
    VEC_FREE(writer.functions);
    buffer_free(&writer.arguments);
}
