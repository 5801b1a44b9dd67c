#include "export/otf2/threads.h"

// What makes a sample: the timer, or that a thread falls asleep or is no longer sampled.
enum { BY_TIMER, BY_STATE };

struct open_context {
    uint32_t context;
    bool is_mpi, has_records;
};

struct held_reading {
    uint64_t ns, value;
    OTF2_MetricRef metric;
};

void otf2_define_sampling(struct otf2_archive *archive, const struct run *run)
{
    uint64_t hz = fact_value(&run->items->catalog, FACT_SAMPLING_HZ);
    OTF2_DEFINE(archive, InterruptGenerator, BY_TIMER, otf2_string(archive, "CPU time"),
                OTF2_INTERRUPT_GENERATOR_MODE_TIME, OTF2_BASE_DECIMAL, -9, NS_PER_S / MAX(hz, 1));
    OTF2_DEFINE(archive, InterruptGenerator, BY_STATE, otf2_string(archive, "change of state"),
                OTF2_INTERRUPT_GENERATOR_MODE_COUNT, OTF2_BASE_DECIMAL, 0, 1);
}

static const struct catalog *catalog_of(const struct otf2_thread *thread)
{
    return &thread->trace->archive.capture->catalog;
}

// Writes the readings up to that time first.
static struct otf2_stamp stamp_at(struct otf2_thread *thread, uint64_t ns)
{
    struct otf2_archive *archive = &thread->trace->archive;
    uint32_t location = thread->trace->places[thread->track].location;
    for (; thread->written_readings < thread->readings.count; thread->written_readings++) {
        const struct held_reading *reading = &thread->readings.items[thread->written_readings];
        if (reading->ns > ns)
            return otf2_stamp(archive, location, ns);
        struct otf2_stamp stamp = otf2_stamp(archive, location, reading->ns);
        OTF2_WRITE(stamp, Metric, NULL, reading->metric, 1, &(OTF2_Type){OTF2_TYPE_DOUBLE},
                   &(OTF2_MetricValue){.unsigned_int = reading->value});
    }
    thread->written_readings = thread->readings.count = 0;
    return otf2_stamp(archive, location, ns);
}

static void write_sample(struct otf2_thread *thread, uint64_t ns, uint32_t context,
                         uint32_t with_line, OTF2_InterruptGeneratorRef cause)
{
    struct otf2_stamp stamp = stamp_at(thread, ns);
    OTF2_WRITE(stamp, CallingContextSample, NULL, otf2_context_ref(with_line),
               otf2_context_novelty(&thread->trace->contexts, context, thread->context) + 1, cause);
    thread->context = context;
}

// Sampled frames end where nothing more is known of them.
static void bridge_to(struct otf2_thread *thread, const struct event *next)
{
    uint32_t traced = VEC_LAST(thread->open).context;
    if (thread->context != traced && !sample_follows_on(next, thread->until_ns))
        write_sample(thread, thread->until_ns, traced, traced, BY_STATE);
}

static void take_sample(void *context, const struct event *event)
{
    struct otf2_thread *thread = context;
    struct otf2_contexts *contexts = &thread->trace->contexts;
    bool is_blocked = event->kind == EVENT_BLOCKED;
    uint64_t end_ns = MAX(event->ns, thread->until_ns),
             start_ns = MAX(excess(event->ns, event->value), thread->until_ns);
    // Frames inside a call of MPI would count as computation, and hide its records from Scalasca.
    if (VEC_LAST(thread->open).is_mpi || (is_blocked && start_ns == end_ns) ||
        event->ns <= thread->trace->filter->from_ns ||
        !filter_cut(thread->trace->filter, &start_ns, &end_ns))
        return;
    bridge_to(thread, event);
    uint32_t with_line, sampled = otf2_context_of_stack(contexts, VEC_LAST(thread->open).context,
                                                        event->id, 0, &with_line);
    if (is_blocked)
        with_line = sampled = otf2_context_named(contexts, sampled, BLOCKED_FRAME_NAME);
    write_sample(thread, start_ns, sampled, with_line, is_blocked ? BY_STATE : BY_TIMER);
    thread->until_ns = end_ns;
}

void otf2_thread_sample(struct otf2_thread *thread, const struct event *event)
{
    struct event sample = *event;
    sample.track = 0; // the order is this thread's alone
    wait_order_take(&thread->order, &sample);
}

void otf2_thread_read(struct otf2_thread *thread, OTF2_MetricRef metric, const struct event *event)
{
    VEC_PUSH(thread->readings, {.ns = event->ns, .value = event->value, .metric = metric});
}

// For a change of the open slices.
static struct otf2_stamp advance_to(struct otf2_thread *thread, uint64_t ns)
{
    wait_order_end(&thread->order);
    if (thread->open.count)
        bridge_to(thread, &(struct event){.ns = ns});
    thread->until_ns = MAX(thread->until_ns, ns);
    return stamp_at(thread, thread->until_ns);
}

static void enter(struct otf2_thread *thread, struct otf2_stamp stamp, struct open_context open)
{
    const struct otf2_contexts *contexts = &thread->trace->contexts;
    uint32_t caller = contexts->nodes.items[open.context].parent;
    OTF2_WRITE(stamp, CallingContextEnter, NULL, otf2_context_ref(open.context),
               otf2_context_novelty(contexts, caller, thread->context) + 2);
    thread->context = open.context;
    VEC_PUSH(thread->open, open);
}

static void leave(struct otf2_thread *thread, struct otf2_stamp stamp, struct bytes arguments)
{
    uint32_t context = thread->open.items[--thread->open.count].context;
    OTF2_WRITE(stamp, CallingContextLeave, otf2_attributes(&thread->trace->archive, arguments),
               otf2_context_ref(context));
    thread->context = thread->trace->contexts.nodes.items[context].parent;
}

// The first record of a call, if it has any.
static size_t first_record(const struct otf2_thread *thread, const struct walked_slice *slice)
{
    return VEC_RANK(thread->mpi.records, call, slice->number - 1);
}

static void write_records(struct otf2_thread *thread, const struct walked_slice *slice,
                          struct otf2_stamp stamp, bool at_end)
{
    const struct catalog *catalog = catalog_of(thread);
    const struct otf2_record *records = thread->mpi.records.items;
    uint64_t rank = track_at(catalog, track_at(catalog, thread->track)->parent)->rank;
    for (size_t i = first_record(thread, slice);
         i < thread->mpi.records.count && records[i].call == slice->number; i++)
        if (records[i].kind != MPI_RECORD_SITE && (records[i].kind >= MPI_RECORD_RECEIVE) == at_end)
            VEC_LAST(thread->open).has_records |=
                otf2_messages_write(&thread->trace->messages, &records[i], rank, stamp);
}

static uint64_t site_of(const struct otf2_thread *thread, const struct walked_slice *slice)
{
    size_t first = first_record(thread, slice);
    const struct otf2_record *record =
        first < thread->mpi.records.count ? &thread->mpi.records.items[first] : NULL;
    return record && record->call == slice->number && record->kind == MPI_RECORD_SITE ? record->id
                                                                                      : 0;
}

void otf2_thread_enter(struct otf2_thread *thread, const struct walked_slice *slice)
{
    struct otf2_contexts *contexts = &thread->trace->contexts;
    struct otf2_stamp stamp = advance_to(thread, slice->start_ns);
    uint32_t caller = VEC_LAST(thread->open).context;
    bool is_mpi = otf2_is_mpi(catalog_of(thread), slice->function);
    if (is_mpi)
        caller =
            otf2_context_of_stack(contexts, caller, site_of(thread, slice), slice->function, NULL);
    enter(thread, stamp,
          (struct open_context){.context = otf2_context_of_call(contexts, caller, slice->function),
                                .is_mpi = is_mpi});
    if (is_mpi)
        write_records(thread, slice, stamp, false);
}

void otf2_thread_leave(struct otf2_thread *thread, const struct walked_slice *slice,
                       struct bytes arguments)
{
    struct otf2_stamp stamp = advance_to(thread, slice->end_ns);
    if (VEC_LAST(thread->open).is_mpi)
        write_records(thread, slice, stamp, true);
    leave(thread, stamp, VEC_LAST(thread->open).has_records ? (struct bytes){0} : arguments);
}

void otf2_thread_begin(struct otf2_thread *thread)
{
    const struct catalog *catalog = catalog_of(thread);
    const struct track_item *track = track_at(catalog, thread->track);
    const char *program = catalog_text(catalog, track_at(catalog, track->parent)->name);
    thread->order.sink = (struct event_sink){.take = take_sample, .context = thread};
    enter(
        thread, advance_to(thread, MAX(track->start_ns, thread->trace->filter->from_ns)),
        (struct open_context){.context = otf2_context_named(&thread->trace->contexts, 0, program)});
}

void otf2_thread_end(struct otf2_thread *thread)
{
    struct otf2_trace *trace = thread->trace;
    uint64_t end_ns = track_at(catalog_of(thread), thread->track)->end_ns;
    end_ns = MIN(end_ns ? end_ns : trace->archive.capture->end_ns, trace->filter->to_ns);
    leave(thread, advance_to(thread, end_ns), (struct bytes){0});
    stamp_at(thread, trace->archive.capture->end_ns);
    otf2_end_location(&trace->archive, trace->places[thread->track].location);
    VEC_FREE(thread->open);
    VEC_FREE(thread->readings);
}
