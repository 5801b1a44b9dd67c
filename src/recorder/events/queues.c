#include "recorder/events/queues.h"

#include "recorder/symbols/wire_names.h"

struct image_queues {
    struct map streams;   // by the names of device and queue
    struct map launchers; // tracks, by tid
};

// Two runtimes may call one device by different names. The first stands.
static uint64_t first_name_of_device(const struct catalog *catalog, const struct track_item *queue)
{
    for (size_t id = track_count(catalog); queue->device_id && --id;)
        if (track_at(catalog, id)->device_id == queue->device_id)
            return track_at(catalog, id)->command;
    return queue->command;
}

struct stream *queue_stream(struct sink *out, struct wire_names *names, struct process *process,
                            const struct record_operation *operation)
{
    struct map *streams = &STATE_OF(process->space.queues)->streams;
    uint64_t key = key_pair(operation->device, operation->queue);
    struct stream *stream = (struct stream *)map_get(streams, key);
    if (stream)
        return stream;
    struct track_item track = {.parent = process_track(out, process),
                               .kind = TRACK_QUEUE,
                               .name = name_id(names, process, operation->queue, USE_STRING),
                               .command = name_id(names, process, operation->device, USE_STRING),
                               .pid = (uint64_t)process->pid,
                               .start_ns = process->start_ns,
                               .api = name_id(names, process, operation->api, USE_STRING),
                               .device_id =
                                   name_id(names, process, operation->device_id, USE_STRING)};
    track.command = first_name_of_device(out->catalog, &track);
    stream = stream_open(track_add(out->catalog, track));
    map_put(streams, key, (uintptr_t)stream);
    return stream;
}

uint32_t queue_launcher(struct process *process, int tid)
{
    struct map *launchers = &STATE_OF(process->space.queues)->launchers;
    for (size_t i = 0;
         tid && i < process->space.threads.count && !map_get(launchers, (uint64_t)tid); i++)
        if (process->space.threads.items[i]->tid == tid)
            map_put(launchers, (uint64_t)tid, process->space.threads.items[i]->track);
    return (uint32_t)map_get(launchers, (uint64_t)tid);
}

void queues_end_image(struct sink *out, struct process *process)
{
    struct image_queues *state = STATE_OF(process->space.queues);
    struct map *queues = &state->streams;
    for (size_t i = 0; i < queues->capacity; i++)
        if (queues->entries[i].value)
            stream_release((struct stream *)queues->entries[i].value);
    map_free(queues);
    map_free(&state->launchers);
    free(state);
    int64_t due =
        process_has_agent(process) ? LOAD(arena_header(&process->space.arena)->operations_due) : 0;
    if (due <= 0)
        return;
    out->writer.lost_events += (uint64_t)MIN(due, INT32_MAX);
    catalog_note(out->catalog, "some kernels or copies are missing: their process ended "
                               "before the device had reported them");
}
