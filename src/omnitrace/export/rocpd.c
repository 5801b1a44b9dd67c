#include "omnitrace/export/rocpd.h"

#include "export/rocpd/counters.h"
#include "export/rocpd/devices.h"
#include "export/rocpd/samples.h"
#include "omnitrace/analysis/counters.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/analysis/regions.h"
#include "omnitrace/export/files.h"
#include "omnitrace/settings/domains.h"

enum counter_use { NOT_YET_KNOWN, LEFT_OUT, KEPT, KEPT_WHILE_POLLING };

struct open_region {
    uint64_t start_ns, stack_id;
    size_t arguments_start;
};

struct thread_regions {
    VEC(struct open_region) open;
    struct buffer arguments; // of all that are open
};

struct filling {
    struct rocpd_writer *writer;
    const struct omni_settings *settings;
    const struct omni_part *part;
    struct rocpd_devices devices;
    struct rocpd_samples samples;
    struct thread_regions *threads;
    uint8_t *counter_uses;
    uint32_t category_argument;
    bool has_samples, has_allocations;
};

static void add_arguments(const struct filling *work, struct buffer *out, struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);)
        if (argument.name != work->category_argument)
            argument_write(out, &argument);
}

static void on_open(void *context, const struct omni_region *region)
{
    struct filling *work = context;
    struct thread_regions *thread = &work->threads[region->track];
    VEC_PUSH(thread->open, {.start_ns = region->ns,
                            .stack_id = ++work->writer->last_stack_id,
                            .arguments_start = thread->arguments.count});
    add_arguments(work, &thread->arguments, region->arguments);
}

static void on_close(void *context, const struct omni_region *region, UNUSED const double *values)
{
    struct filling *work = context;
    struct thread_regions *thread = &work->threads[region->track];
    const struct open_region open = thread->open.items[--thread->open.count];
    const char *category = catalog_text(work->writer->catalog, region->category),
               *label = catalog_text(work->writer->catalog, region->label);
    add_arguments(work, &thread->arguments, region->arguments);
    struct rocpd_event event = {.category = omni_newer_category(category),
                                .stack_id = open.stack_id,
                                .parent_stack_id =
                                    thread->open.count ? VEC_LAST(thread->open).stack_id : 0};
    if (thread->arguments.count > open.arguments_start)
        event.arguments = (struct bytes){.data = thread->arguments.items + open.arguments_start,
                                         .size = thread->arguments.count - open.arguments_start};
    rocpd_add_region(work->writer, region->track, omni_newer_label(category, label), open.start_ns,
                     region->ns, rocpd_add_event(work->writer, event));
    if (work->has_allocations && event.arguments.size)
        rocpd_devices_add_call(&work->devices,
                               &(struct walked_slice){.track = region->track,
                                                      .function = region->function,
                                                      .start_ns = open.start_ns,
                                                      .end_ns = region->ns,
                                                      .mark = open.stack_id},
                               event.parent_stack_id, event.arguments);
    thread->arguments.count = open.arguments_start;
}

static void on_sample(void *context, const struct omni_sample *sample)
{
    struct filling *work = context;
    if (work->has_samples)
        rocpd_samples_take(&work->samples, sample->event);
}

static void add_reading(struct filling *work, const struct event *event)
{
    uint8_t *use = &work->counter_uses[event->id];
    if (*use == NOT_YET_KNOWN) {
        struct omni_counter_name name = omni_counter_name_of(work->settings, work->part, event->id);
        *use = !name.title ? LEFT_OUT : name.is_polled ? KEPT_WHILE_POLLING : KEPT;
        free(name.title);
    }
    if (*use == KEPT ||
        (*use == KEPT_WHILE_POLLING && omni_is_polling(work->settings, work->part, event->ns)))
        rocpd_add_reading(work->writer, event);
}

static void add_instant(struct rocpd_writer *writer, const struct omni_region *names)
{
    const char *category = catalog_text(writer->catalog, names->category),
               *label = omni_newer_label(category, catalog_text(writer->catalog, names->label));
    rocpd_add_sample(
        writer, rocpd_track(writer, names->track, label), names->ns,
        rocpd_add_event(writer, (struct rocpd_event){.category = omni_newer_category(category),
                                                     .arguments = names->arguments}));
}

static void on_other(void *context, const struct event *event, const struct omni_region *names)
{
    struct filling *work = context;
    if (event->kind == EVENT_COUNTER)
        add_reading(work, event);
    else if (event->kind == EVENT_OPERATION)
        rocpd_devices_add_operation(&work->devices, event);
    else if (event->kind == EVENT_INSTANT)
        add_instant(work->writer, names);
}

static void add_events(struct rocpd_writer *writer, const struct omni_run *run,
                       const struct omni_part *part, uint32_t group, const bool *tracks)
{
    struct catalog *catalog = &part->capture->catalog;
    const struct omni_settings *settings = run->settings;
    struct filling work = {
        .writer = writer,
        .settings = settings,
        .part = part,
        .threads = NEW_ARRAY(struct thread_regions, track_count(catalog)),
        .counter_uses = NEW_ARRAY(uint8_t, counter_count(catalog)),
        .category_argument = catalog_string(catalog, OMNI_CATEGORY_ARGUMENT),
        .has_samples = omni_category_is_on(settings, omni_on(settings, OMNI_SAMPLING_OVERFLOW)
                                                         ? "overflow_sampling"
                                                         : "timer_sampling"),
        .has_allocations = omni_domain_is_listed(settings, "memory_allocation")};
    rocpd_devices_begin(&work.devices, writer, tracks);
    rocpd_samples_begin(&work.samples, writer);
    work.samples.skips_inlined = !omni_on(settings, OMNI_SAMPLING_INCLUDE_INLINES);
    omni_replay(run, part, group, &(series_vec){0},
                (struct omni_sink){.open = on_open,
                                   .close = on_close,
                                   .sample = on_sample,
                                   .other = on_other,
                                   .context = &work});
    rocpd_samples_end(&work.samples);
    rocpd_devices_free(&work.devices);
    for (uint32_t id = 0; id < track_count(catalog); id++) {
        VEC_FREE(work.threads[id].open);
        buffer_free(&work.threads[id].arguments);
    }
    free(work.threads);
    free(work.counter_uses);
}

struct error *omni_rocpd_write(const char *path, const struct omni_run *run, uint32_t group)
{
    struct output output;
    TRY(output_open_with_folders(&output, path));
    if (!output.temporary_path)
        return output_close(&output, error_new("%s must be a regular file", path));
    struct rocpd_writer writer;
    rocpd_open(&writer, output.temporary_path);
    VEC_EACH (part, run->parts) {
        const struct catalog *catalog = &part->capture->catalog;
        SCOPED_MEMORY bool *tracks = NEW_ARRAY(bool, track_count(catalog));
        const struct filter filter = {.tracks = tracks, .to_ns = UINT64_MAX};
        uint32_t process = 0;
        for (uint32_t id = track_count(catalog); --id;) {
            tracks[id] = omni_part_has(part, id, group);
            process = tracks[id] && track_at(catalog, id)->kind == TRACK_PROCESS ? id : process;
        }
        if (!process)
            continue;
        if (!writer.parts.count)
            rocpd_part_begin(&writer, rocpd_identity_for(part->capture, &filter, process));
        rocpd_capture_begin(&writer, part->capture, &filter, tracks);
        add_events(&writer, run, part, group, tracks);
    }
    rocpd_part_end(&writer);
    return output_close(&output, rocpd_close(&writer));
}
