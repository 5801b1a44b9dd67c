#include "export/rocpd/events.h"

#include "capture/python_event.h"
#include "export/rocpd/counters.h"
#include "export/rocpd/devices.h"
#include "export/rocpd/samples.h"

struct filling {
    struct rocpd_writer *writer;
    struct rocpd_devices devices;
    struct rocpd_samples samples;
};

const char *rocpd_category(const struct catalog *catalog, const struct function_item *function)
{
    static const char *const renamed[][2] = {{SOURCE_OPENMP, "ompt"},
                                             {"hip", "rocm_hip_api"},
                                             {"hsa", "rocm_hsa_api"},
                                             {"nccl", "rocm_rccl_api"},
                                             {SOURCE_MARKER, "rocm_marker_api"}};
    const char *source = catalog_text(catalog, function->source);
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (text_equal(source, renamed[i][0]))
            return renamed[i][1];
    return *source                                                              ? source
           : function->kind == FUNCTION_CODE || function->kind == FUNCTION_LOOP ? "host"
                                                                                : "user";
}

static void on_open(void *context, struct walked_slice *slice,
                    UNUSED const struct walked_slice *parent)
{
    struct filling *work = context;
    slice->mark = ++work->writer->last_stack_id;
}

static void on_close(void *context, const struct walked_slice *slice,
                     const struct walked_slice *parent, struct bytes arguments)
{
    struct filling *work = context;
    const struct catalog *catalog = work->writer->catalog;
    const struct function_item *function = function_at(catalog, slice->function);
    struct rocpd_event event = {.category = rocpd_category(catalog, function),
                                .stack_id = slice->mark,
                                .parent_stack_id = parent ? parent->mark : 0,
                                .arguments = arguments};
    rocpd_add_region(work->writer, slice->track, catalog_text(catalog, function->name),
                     slice->start_ns, slice->end_ns, rocpd_add_event(work->writer, event));
    if (arguments.size)
        rocpd_devices_add_call(&work->devices, slice, event.parent_stack_id, arguments);
}

static void add_instant(struct rocpd_writer *writer, const struct event *event)
{
    const struct function_item *function = function_at(writer->catalog, event->id);
    rocpd_add_sample(
        writer, rocpd_track(writer, event->track, catalog_text(writer->catalog, function->name)),
        event->ns,
        rocpd_add_event(writer,
                        (struct rocpd_event){.category = rocpd_category(writer->catalog, function),
                                             .arguments = event->arguments}));
}

static void add_collection(struct rocpd_writer *writer, const struct event *event)
{
    struct python_event python = python_event_read(event);
    if (python.kind == PYTHON_COLLECTION &&
        filter_cut(writer->filter, &python.start_ns, &python.end_ns))
        rocpd_add_region(writer, event->track, COLLECTOR_FRAME_NAME, python.start_ns, python.end_ns,
                         rocpd_add_event(writer, (struct rocpd_event){.category = "python"}));
}

static void take_event(void *context, const struct event *event)
{
    struct filling *work = context;
    const struct filter *filter = work->writer->filter;
    bool in_range = event->ns >= filter->from_ns && event->ns <= filter->to_ns;
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED)
        rocpd_samples_take(&work->samples, event);
    else if (event->kind == EVENT_OPERATION)
        rocpd_devices_add_operation(&work->devices, event);
    else if (event->kind == EVENT_PYTHON)
        add_collection(work->writer, event);
    else if (event->kind == EVENT_COUNTER && in_range)
        rocpd_add_reading(work->writer, event);
    else if (event->kind == EVENT_INSTANT && in_range)
        add_instant(work->writer, event);
}

void rocpd_add_events(struct rocpd_writer *writer, const bool *tracks)
{
    struct filling work = {.writer = writer};
    rocpd_devices_begin(&work.devices, writer, tracks);
    rocpd_samples_begin(&work.samples, writer);
    event_walk(writer->capture, writer->filter, tracks,
               (struct walk_sink){.open = on_open,
                                  .close = on_close,
                                  .take = take_event,
                                  .context = &work,
                                  .has_failed = &writer->database.has_failed});
    rocpd_samples_end(&work.samples);
    rocpd_devices_free(&work.devices);
}
