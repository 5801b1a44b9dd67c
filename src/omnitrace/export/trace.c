#include "omnitrace/export/trace.h"

#include <inttypes.h>

#include "capture/operation.h"
#include "export/perfetto/producer.h"
#include "export/perfetto/size_limit.h"
#include "export/perfetto/slices.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/analysis/regions.h"

// A few scheduler ticks. After a longer time without a sample, nothing is known to have gone on.
#define LONGEST_GAP_NS (20 * NS_PER_MS)

// The categories whose bytes are counted, with the titles for sending and receiving.
static const char *const libraries[][3] = {{"mpi", "MPI Comm Send", "MPI Comm Recv"},
                                           {"rccl", "RCCL Comm Send", "RCCL Comm Recv"},
                                           {"ucx", "UCX Comm Send", "UCX Comm Recv"},
                                           {"shmem", "SHMEM Comm Send", "SHMEM Comm Recv"}};

struct track_rows {
    struct slice_row regions, samples; // of a thread
    uint64_t sampled_until_ns;
};

// Work of a queue may overlap, and slices of one row may not.
struct device_row {
    struct slice_row row;
    uint64_t owner, busy_until_ns;
};

struct writing {
    struct trace trace;
    const struct omni_settings *settings;
    const struct omni_part *part;
    struct catalog *catalog;
    series_vec series;
    struct track_rows *rows;
    VEC(struct device_row) devices;
    struct omni_counters counters;
    struct buffer arguments;
    bool annotates;
    uint32_t begin_name, end_name, category_name, sampling_category;
    uint32_t library_names[COUNT_OF(libraries)];
};

static void add_argument(struct writing *work, const char *name, enum argument_type type,
                         uint64_t value)
{
    if (work->annotates)
        argument_write(&work->arguments,
                       &(struct argument){.name = catalog_string(work->catalog, name),
                                          .type = type,
                                          .value = value});
}

// Launches become arrows, since this trace has no render stages.
static struct bytes translate(struct writing *work, struct bytes arguments, uint32_t time_name,
                              uint64_t ns)
{
    struct argument argument;
    work->arguments.count = 0;
    if (work->annotates)
        argument_write(&work->arguments, &(struct argument){.name = time_name,
                                                            .type = ARGUMENT_UINT,
                                                            .value = ns + work->trace.shift_ns});
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        argument.type = argument.type == ARGUMENT_SUBMITS ? ARGUMENT_LINK_FROM : argument.type;
        if (argument.type == ARGUMENT_LINK_FROM || argument.type == ARGUMENT_LINK_TO ||
            (work->annotates && argument.type <= ARGUMENT_AMOUNT &&
             argument.name != work->category_name))
            argument_write(&work->arguments, &argument);
    }
    return buffer_bytes(&work->arguments);
}

static void count_bytes(struct writing *work, const struct omni_region *region)
{
    size_t library = 0;
    while (library < COUNT_OF(libraries) && region->category != work->library_names[library])
        library++;
    struct argument argument;
    for (struct cursor in = cursor_over(region->arguments);
         library < COUNT_OF(libraries) && argument_read(&in, &argument);) {
        const char *name = catalog_text(work->catalog, argument.name),
                   *call = catalog_text(work->catalog, region->label);
        // The calls of UCX and NCCL tell a size, and their names say which way it goes.
        bool is_size = text_equal(name, ARG_BYTES),
             receives = text_equal(name, ARG_RECEIVED) ||
                        (is_size && (strcasestr(call, "recv") || text_after(call, "ucp_get")));
        if (argument.type == ARGUMENT_AMOUNT || is_size)
            omni_counters_add_bytes(&work->counters, libraries[library][1 + receives],
                                    region->track, region->ns, argument.value);
    }
}

static void on_open(void *context, const struct omni_region *region)
{
    struct writing *work = context;
    count_bytes(work, region);
    slice_row_open(&work->rows[region->track].regions, region->label,
                   CATEGORY_SOURCES + region->category, region->ns,
                   translate(work, region->arguments, work->begin_name, region->ns));
}

static void on_close(void *context, const struct omni_region *region, const double *values)
{
    struct writing *work = context;
    count_bytes(work, region);
    translate(work, region->arguments, work->end_name, region->ns);
    VEC_EACH (series, work->series)
        if (series->component->method > BY_TRIPS)
            add_argument(work, series->label, ARGUMENT_DOUBLE,
                         double_bits(values[series - work->series.items] /
                                     unit_of(work->settings, series->component->unit).size));
    slice_row_close(&work->trace, &work->rows[region->track].regions, region->ns,
                    buffer_bytes(&work->arguments));
}

static void cut_samples(struct writing *work, struct track_rows *rows, size_t depth)
{
    while (rows->samples.open.count > depth)
        slice_row_close(&work->trace, &rows->samples, rows->sampled_until_ns,
                        translate(work, (struct bytes){0}, work->end_name, rows->sampled_until_ns));
}

static void open_frame(struct writing *work, struct track_rows *rows, uint32_t label,
                       uint32_t frame, uint64_t ns)
{
    const struct frame_item *item = frame_at(work->catalog, frame);
    translate(work, (struct bytes){0}, work->begin_name, ns);
    if (item->file && work->annotates) {
        SCOPED_MEMORY char *place =
            text_format("%s:%" PRIu64, catalog_text(work->catalog, item->file), item->line);
        add_argument(work, "file", ARGUMENT_NAME, item->file);
        add_argument(work, "lineinfo", ARGUMENT_NAME, catalog_string(work->catalog, place));
        add_argument(work, "inlined", ARGUMENT_BOOL, item->inlined_into);
    }
    slice_row_open(&rows->samples, label, CATEGORY_SOURCES + work->sampling_category, ns,
                   buffer_bytes(&work->arguments));
}

// A sample stands for the time before it. Frames that it shares with the last one go on.
static void on_sample(void *context, const struct omni_sample *sample)
{
    struct writing *work = context;
    struct track_rows *rows = &work->rows[sample->track];
    uint64_t start_ns = MAX(excess(sample->ns, sample->wall_ns), rows->sampled_until_ns);
    if (!work->sampling_category || start_ns >= sample->ns)
        return;
    if (!rows->samples.title) {
        SCOPED_MEMORY char *top = text_format("samples [%s]", work->settings->product->name);
        rows->samples.title =
            text_format("Thread %u %s(S) %" PRIu64, work->part->tracks[sample->track].number,
                        omni_on(work->settings, OMNI_SAMPLING_OVERFLOW) ? "Overflow " : "",
                        track_at(work->catalog, sample->track)->tid);
        open_frame(work, rows, catalog_string(work->catalog, top), 0, start_ns);
    }
    size_t shared = 0;
    while (start_ns - rows->sampled_until_ns <= LONGEST_GAP_NS &&
           shared < MIN(sample->labels.count, rows->samples.open.count - 1) &&
           rows->samples.open.items[shared + 1].name == sample->labels.items[shared])
        shared++;
    cut_samples(work, rows, shared + 1);
    for (size_t i = shared; i < sample->labels.count; i++)
        open_frame(work, rows, sample->labels.items[i], sample->frames.items[i], start_ns);
    rows->sampled_until_ns = sample->ns;
}

static struct device_row *idle_device_row(struct writing *work, uint32_t queue,
                                          const struct operation *operation)
{
    const struct track_item *track = track_at(work->catalog, queue);
    bool per_queue = omni_on(work->settings, OMNI_PERFETTO_ROCTRACER_PER_STREAM);
    uint64_t owner = per_queue ? queue : key_pair(track->parent, track->command);
    VEC_EACH (device, work->devices)
        if (device->owner == owner && device->busy_until_ns <= operation->start_ns)
            return device;
    const char *device_name = catalog_text(work->catalog, track->command),
               *queue_name = catalog_text(work->catalog, track->name);
    uint64_t device = text_take_number(&device_name);
    VEC_PUSH(work->devices,
             {.row = {.track = (uint32_t)track->parent,
                      .title = operation->kind == OPERATION_RANGE ? text_copy("Ranges")
                               : per_queue
                                   ? text_format("HIP Activity Device %" PRIu64 ", Queue %" PRIu64,
                                                 device, text_take_number(&queue_name))
                                   : text_format("HIP Activity Device %" PRIu64, device)},
              .owner = owner});
    return &VEC_LAST(work->devices);
}

static void write_operation(struct writing *work, const struct event *event,
                            const struct omni_region *names)
{
    struct operation operation = operation_read(event);
    struct device_row *device = idle_device_row(work, event->track, &operation);
    device->busy_until_ns = operation.start_ns + operation.duration_ns;
    translate(work, operation.arguments, work->begin_name, operation.start_ns);
    if (operation.id)
        argument_write(
            &work->arguments,
            &(struct argument){.name = 0, .type = ARGUMENT_LINK_TO, .value = operation.id});
    slice_row_open(&device->row, names->label, CATEGORY_SOURCES + names->category,
                   operation.start_ns, buffer_bytes(&work->arguments));
    slice_row_close(&work->trace, &device->row, device->busy_until_ns,
                    translate(work, (struct bytes){0}, work->end_name, device->busy_until_ns));
}

static void on_other(void *context, const struct event *event, const struct omni_region *names)
{
    struct writing *work = context;
    if (event->kind == EVENT_COUNTER) {
        omni_counters_take(&work->counters, event);
    } else if (event->kind == EVENT_OPERATION) {
        write_operation(work, event, names);
    } else if (event->kind == EVENT_INSTANT) {
        on_open(work, names);
        slice_row_close(&work->trace, &work->rows[event->track].regions, event->ns,
                        (struct bytes){0});
    }
}

static void write_part(struct writing *work, const struct omni_run *run, uint32_t group)
{
    struct catalog *catalog = work->catalog;
    const char *sampling =
        omni_on(run->settings, OMNI_SAMPLING_OVERFLOW) ? "overflow_sampling" : "timer_sampling";
    work->series = omni_on(run->settings, OMNI_PROFILE) ? series_choose(run->settings, FROM_REGIONS)
                                                        : (series_vec){0};
    work->rows = NEW_ARRAY(struct track_rows, track_count(catalog));
    work->annotates = omni_on(run->settings, OMNI_PERFETTO_ANNOTATIONS);
    work->begin_name = catalog_string(catalog, "begin_ns");
    work->end_name = catalog_string(catalog, "end_ns");
    work->category_name = catalog_string(catalog, OMNI_CATEGORY_ARGUMENT);
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        work->library_names[i] = catalog_string(catalog, libraries[i][0]);
    work->sampling_category =
        omni_category_is_on(run->settings, sampling) ? catalog_string(catalog, sampling) : 0;
    for (uint32_t id = 0; id < track_count(catalog); id++)
        work->rows[id] = (struct track_rows){.regions = {.track = id}, .samples = {.track = id}};
    trace_begin(&work->trace, work->part->capture);
    omni_replay(run, work->part, group, &work->series,
                (struct omni_sink){.open = on_open,
                                   .close = on_close,
                                   .sample = on_sample,
                                   .other = on_other,
                                   .context = work});
    for (struct track_rows *rows = work->rows; rows < work->rows + track_count(catalog); rows++) {
        cut_samples(work, rows, 0);
        slice_row_free(&rows->regions);
        slice_row_free(&rows->samples);
    }
    VEC_EACH (device, work->devices)
        slice_row_free(&device->row);
    VEC_FREE(work->devices);
    free(work->rows);
    series_free(&work->series);
    buffer_free(&work->arguments);
    omni_counters_free(&work->counters);
    map_free(&work->trace.shown_ids);
}

struct traced_group {
    const struct omni_run *run;
    uint32_t group;
};

static void write_packets(void *context, struct packets *packets, struct trace_cut *cut)
{
    const struct traced_group *traced = context;
    const struct omni_run *run = traced->run;
    uint32_t group = traced->group;
    VEC_EACH (part, run->parts) {
        struct capture *capture = part->capture;
        struct catalog *catalog = &capture->catalog;
        struct filter filter = {.tracks = NEW_ARRAY(bool, track_count(catalog)),
                                .to_ns = UINT64_MAX};
        trace_cut_apply(cut, capture, &filter);
        struct writing work = {
            .trace = {.packets = packets,
                      .thinning = &cut->thinning,
                      .catalog = catalog,
                      .filter = &filter,
                      .shift_ns = capture->shift_ns,
                      .host = group == ALL_GROUPS && run->parts.count > 1
                                  ? fact_text(catalog, FACT_HOST)
                                  : NULL},
            .settings = run->settings,
            .part = part,
            .catalog = catalog,
            .counters = {.trace = &work.trace, .settings = run->settings, .part = part}};
        for (uint32_t id = track_count(catalog); --id;) {
            filter.tracks[id] =
                omni_part_has(part, id, group) && track_at(catalog, id)->kind != TRACK_SYSTEM;
            work.counters.first_process =
                filter.tracks[id] && track_at(catalog, id)->kind == TRACK_PROCESS
                    ? id
                    : work.counters.first_process;
        }
        if (work.counters.first_process)
            write_part(&work, run, group);
        free(filter.tracks);
    }
}

struct error *omni_trace_write(FILE *out, const struct omni_run *run, uint32_t group,
                               double *kept_share)
{
    struct size_limit limit = {
        .bytes = omni_number(run->settings, OMNI_PERFETTO_BUFFER_SIZE_KB) * (double)KIB,
        .keeps = omni_is(run->settings, OMNI_PERFETTO_FILL_POLICY, "ring_buffer") ? KEEP_END
                                                                                  : KEEP_START};
    struct traced_group traced = {.run = run, .group = group};
    struct trace_cut cut;
    TRY(trace_write_within(
        out, limit, (struct trace_writer){.write = write_packets, .context = &traced}, &cut));
    *kept_share = cut.kept_share;
    return NULL;
}

struct error *omni_trace_send(const struct omni_run *run, uint32_t group)
{
    struct producer *producer;
    TRY(producer_open(&producer));
    struct packets packets;
    packets_open(&packets, NULL);
    packets.producer = producer;
    write_packets(&(struct traced_group){.run = run, .group = group}, &packets, &TRACE_UNCUT);
    packets_close(&packets);
    return producer_close(producer);
}
