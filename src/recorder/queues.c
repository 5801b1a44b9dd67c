#include "recorder/queues.h"

#include "recorder/processes.h"
#include "recorder/wire_names.h"

struct stream *queue_stream(struct recorder *recorder, struct process *process,
                            const struct record_operation *operation)
{
    uint64_t key = key_pair(operation->device, operation->queue);
    struct stream *stream = (struct stream *)map_get(&process->space.queues, key);
    if (stream)
        return stream;
    struct track_item track = {process_track(recorder, process),
                               TRACK_QUEUE,
                               name_id(recorder, process, operation->queue, USE_STRING),
                               name_id(recorder, process, operation->device, USE_STRING),
                               (uint64_t)process->pid,
                               .start_ns = process->start_ns,
                               .api = name_id(recorder, process, operation->api, USE_STRING)};
    stream = stream_open(track_add(recorder->catalog, track));
    map_put(&process->space.queues, key, (uintptr_t)stream);
    return stream;
}

uint32_t queue_launcher(struct process *process, int tid)
{
    for (size_t i = 0; tid && i < process->space.threads.count &&
                       !map_get(&process->space.launchers, (uint64_t)tid);
         i++)
        if (process->space.threads.items[i]->tid == tid)
            map_put(&process->space.launchers, (uint64_t)tid,
                    process->space.threads.items[i]->track);
    return (uint32_t)map_get(&process->space.launchers, (uint64_t)tid);
}

void queues_end(struct recorder *recorder, struct process *process)
{
    struct map *queues = &process->space.queues;
    for (size_t i = 0; i < queues->capacity; i++)
        if (queues->entries[i].value)
            stream_release((struct stream *)queues->entries[i].value);
    map_free(queues);
    map_free(&process->space.launchers);
    int64_t due =
        process_has_agent(process) ? LOAD(arena_header(&process->space.arena)->operations_due) : 0;
    if (due <= 0)
        return;
    recorder->writer.lost_events += (uint64_t)MIN(due, INT32_MAX);
    catalog_note(recorder->catalog, "some kernels or copies are missing: their process ended "
                                    "before the device had reported them");
}
