#include "export/otf2/events.h"

#include "export/otf2/queues.h"
#include "export/otf2/threads.h"

#define TRACKS_AT_ONCE 32

// The threads and queues among a range of tracks.
struct batch {
    struct otf2_trace *trace;
    const struct catalog *catalog;
    uint32_t first, end;
    bool *tracks; // these, and the processes and nodes whose counters they record
    struct otf2_thread threads[TRACKS_AT_ONCE];
    struct otf2_queue queues[TRACKS_AT_ONCE];
    struct map slots;   // by track: its index in those, from 1
    struct map metrics; // by counter
};

static size_t slot_of(const struct batch *batch, uint32_t track)
{
    return map_get(&batch->slots, batch->trace->places[track].recorder) - 1;
}

// NULL for the track of a queue.
static struct otf2_thread *thread_of(struct batch *batch, uint32_t track)
{
    struct otf2_thread *thread = &batch->threads[slot_of(batch, track)];
    return thread->track ? thread : NULL;
}

static void ignore_open(UNUSED void *context, UNUSED struct walked_slice *slice,
                        UNUSED const struct walked_slice *parent)
{
}

static void read_call(void *context, const struct walked_slice *slice,
                      UNUSED const struct walked_slice *parent, struct bytes arguments)
{
    struct batch *batch = context;
    struct otf2_thread *thread = thread_of(batch, slice->track);
    if (thread && thread->track == slice->track && batch->trace->places[slice->track].is_in_job &&
        otf2_is_mpi(batch->catalog, slice->function))
        otf2_mpi_calls_take(&thread->mpi, batch->catalog, slice, arguments);
}

static void walk(struct batch *batch, struct walk_sink sink)
{
    struct otf2_archive *archive = &batch->trace->archive;
    sink.context = batch;
    sink.has_failed = &archive->has_failed;
    event_walk(archive->capture, batch->trace->filter, batch->tracks, sink);
}

// Goes on behind the batch before, and reads the calls of MPI. False at the end.
static bool batch_fill(struct batch *batch)
{
    const struct otf2_place *places = batch->trace->places;
    uint32_t count = track_count(batch->catalog);
    bool has_ranks = false;
    for (batch->first = batch->end; batch->end < count && batch->slots.count < TRACKS_AT_ONCE;) {
        uint32_t id = batch->end++;
        if (!places[id].is_placed || places[id].recorder != id)
            continue;
        bool is_thread = track_at(batch->catalog, id)->kind == TRACK_THREAD;
        batch->threads[batch->slots.count] =
            (struct otf2_thread){.trace = batch->trace, .track = is_thread ? id : 0};
        map_put(&batch->slots, id, batch->slots.count + 1);
        has_ranks |= is_thread && places[id].is_in_job;
    }
    for (uint32_t id = 1; id < count; id++)
        batch->tracks[id] = places[id].is_placed && places[id].recorder >= batch->first &&
                            places[id].recorder < batch->end;
    // After an attach, the two ends of a message may count differently.
    if (has_ranks && !fact_value(batch->catalog, FACT_ATTACHED))
        walk(batch, (struct walk_sink){.open = ignore_open, .close = read_call});
    for (size_t i = 0; i < batch->slots.count; i++)
        otf2_mpi_calls_end(&batch->threads[i].mpi);
    return batch->slots.count;
}

static void each_batch(struct otf2_trace *trace, void (*take)(struct batch *batch))
{
    const struct catalog *catalog = &trace->archive.capture->catalog;
    SCOPED_MEMORY bool *tracks = NEW_ARRAY(bool, track_count(catalog));
    struct batch batch = {.trace = trace, .catalog = catalog, .end = 1, .tracks = tracks};
    while (!trace->archive.has_failed && batch_fill(&batch)) {
        take(&batch);
        for (size_t i = 0; i < batch.slots.count; i++)
            VEC_FREE(batch.threads[i].mpi.records);
        map_free(&batch.slots);
        map_free(&batch.metrics);
    }
}

static void count_batch(struct batch *batch)
{
    for (size_t i = 0; i < batch->slots.count; i++) {
        uint64_t process = track_at(batch->catalog, batch->threads[i].track)->parent;
        VEC_EACH (record, batch->threads[i].mpi.records)
            otf2_messages_count(&batch->trace->messages, record,
                                track_at(batch->catalog, process)->rank);
    }
}

void otf2_count_messages(struct otf2_trace *trace)
{
    each_batch(trace, count_batch);
}

static void on_open(void *context, struct walked_slice *slice,
                    UNUSED const struct walked_slice *parent)
{
    struct otf2_thread *thread = thread_of(context, slice->track);
    if (thread && thread->track == slice->track)
        otf2_thread_enter(thread, slice);
}

static void on_close(void *context, const struct walked_slice *slice,
                     UNUSED const struct walked_slice *parent, struct bytes arguments)
{
    struct otf2_thread *thread = thread_of(context, slice->track);
    if (thread && thread->track == slice->track)
        otf2_thread_leave(thread, slice, arguments);
}

static OTF2_MetricRef metric_of(struct batch *batch, const struct otf2_thread *thread,
                                const struct event *event)
{
    struct otf2_trace *trace = batch->trace;
    uint64_t key = key_pair(event->track, event->id), id = map_get(&batch->metrics, key),
             kind = track_at(batch->catalog, event->track)->kind;
    if (id)
        return (OTF2_MetricRef)id;
    const struct otf2_place *place = &trace->places[thread->track];
    struct otf2_metric metric = {.recorder = place->location,
                                 .scope_kind = kind == TRACK_SYSTEM    ? OTF2_SCOPE_SYSTEM_TREE_NODE
                                               : kind == TRACK_PROCESS ? OTF2_SCOPE_LOCATION_GROUP
                                                                       : OTF2_SCOPE_LOCATION,
                                 .scope = kind == TRACK_SYSTEM    ? place->node
                                          : kind == TRACK_PROCESS ? place->group
                                                                  : place->location};
    map_put(&batch->metrics, key,
            id = otf2_metrics_add(&trace->metrics, &trace->archive, event->id, metric));
    return (OTF2_MetricRef)id;
}

static void take_event(void *context, const struct event *event)
{
    struct batch *batch = context;
    const struct filter *filter = batch->trace->filter;
    struct otf2_thread *thread = thread_of(batch, event->track);
    bool in_range = event->ns >= filter->from_ns && event->ns <= filter->to_ns;
    if (!thread) {
        if (event->kind == EVENT_OPERATION)
            otf2_queue_add(&batch->queues[slot_of(batch, event->track)], batch->trace, event);
    } else if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED) {
        otf2_thread_sample(thread, event);
    } else if (event->kind == EVENT_COUNTER && in_range) {
        otf2_thread_read(thread, metric_of(batch, thread, event), event);
    } else if (event->kind == EVENT_INSTANT && in_range) {
        const struct walked_slice instant = {
            .function = event->id, .start_ns = event->ns, .end_ns = event->ns};
        otf2_thread_enter(thread, &instant);
        otf2_thread_leave(thread, &instant, event->arguments);
    }
}

static void write_batch(struct batch *batch)
{
    for (size_t i = 0; i < batch->slots.count; i++)
        if (batch->threads[i].track)
            otf2_thread_begin(&batch->threads[i]);
    walk(batch, (struct walk_sink){.open = on_open, .close = on_close, .take = take_event});
    for (size_t i = 0; i < batch->slots.count; i++) {
        if (batch->threads[i].track)
            otf2_thread_end(&batch->threads[i]);
        otf2_queue_end(&batch->queues[i], batch->trace);
    }
}

void otf2_write_events(struct otf2_trace *trace)
{
    otf2_contexts_forget_functions(&trace->contexts);
    each_batch(trace, write_batch);
}
