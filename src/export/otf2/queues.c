#include "export/otf2/queues.h"

#include "capture/operation.h"

// Clocks that were aligned a little differently can make neighbours overlap by this much.
#define SLIGHT_OVERLAP_NS (2 * NS_PER_US)
// Each row is two files. Work beyond so many at once shares the last.
#define MOST_ROWS 64

struct queue_row {
    uint32_t location;
    uint64_t end_ns;
};

// A process's share in a device.
static OTF2_LocationGroupRef group_of_device(struct otf2_trace *trace,
                                             const struct otf2_place *place, const char *device)
{
    struct otf2_archive *archive = &trace->archive;
    uint64_t name = otf2_string(archive, device),
             node = map_get(&trace->device_nodes, key_pair(place->node, name)),
             group = map_get(&trace->device_groups, key_pair(place->group, name));
    if (!node)
        map_put(&trace->device_nodes, key_pair(place->node, name),
                node = otf2_add_node(archive, device, "device", place->node,
                                     OTF2_SYSTEM_TREE_DOMAIN_ACCELERATOR_DEVICE));
    if (!group)
        map_put(&trace->device_groups, key_pair(place->group, name),
                group = otf2_add_group(archive, device, (uint32_t)node, place->group));
    return (OTF2_LocationGroupRef)group;
}

// A queue without an API holds the program's own ranges.
static uint32_t add_location(struct otf2_trace *trace, uint32_t track, size_t row)
{
    const struct catalog *catalog = &trace->archive.capture->catalog;
    const struct track_item *queue = track_at(catalog, track);
    const struct otf2_place *place = &trace->places[track];
    SCOPED_BUFFER(name);
    buffer_print(&name, "%s", catalog_text(catalog, queue->name));
    if (row)
        buffer_print(&name, " (%zu)", row + 1);
    return otf2_add_location(
        &trace->archive, buffer_text(&name),
        queue->api ? OTF2_LOCATION_TYPE_ACCELERATOR_STREAM : OTF2_LOCATION_TYPE_CPU_THREAD,
        queue->api ? group_of_device(trace, place, catalog_text(catalog, queue->command))
                   : place->group);
}

void otf2_queue_add(struct otf2_queue *queue, struct otf2_trace *trace, const struct event *event)
{
    struct otf2_archive *archive = &trace->archive;
    struct operation operation = operation_read(event);
    uint64_t start_ns = operation.start_ns, end_ns = start_ns + operation.duration_ns;
    if (!filter_cut(trace->filter, &start_ns, &end_ns))
        return;
    size_t number = 0;
    while (number < MIN(queue->rows.count, MOST_ROWS - 1) &&
           queue->rows.items[number].end_ns > MIN(start_ns + SLIGHT_OVERLAP_NS, end_ns))
        number++;
    if (number == queue->rows.count)
        VEC_PUSH(queue->rows, {.location = add_location(trace, event->track, number)});
    struct queue_row *row = &queue->rows.items[number];
    row->end_ns = MAX(row->end_ns, end_ns);
    const struct catalog *catalog = &archive->capture->catalog;
    OTF2_CallingContextRef context = otf2_context_ref(
        otf2_context_of_work(&trace->contexts, event->id, operation.kind,
                             catalog_text(catalog, track_at(catalog, event->track)->api)));
    struct otf2_stamp start = otf2_stamp(archive, row->location, start_ns),
                      end = otf2_stamp(archive, row->location, end_ns);
    OTF2_WRITE(start, CallingContextEnter, NULL, context, 2);
    OTF2_WRITE(end, CallingContextLeave, otf2_attributes(archive, operation.arguments), context);
}

void otf2_queue_end(struct otf2_queue *queue, struct otf2_trace *trace)
{
    VEC_EACH (row, queue->rows)
        otf2_end_location(&trace->archive, row->location);
    VEC_FREE(queue->rows);
}
