// Streams a run into one Perfetto trace. To keep to a budget, it tries again with less.
#include <inttypes.h>
#include <unistd.h>

#include "analysis/clocks.h"
#include "analysis/frames.h"
#include "analysis/wait_order.h"
#include "base/units.h"
#include "capture/nesting.h"
#include "capture/replay.h"
#include "export/exporters.h"
#include "export/perfetto/devices.h"
#include "export/perfetto/slices.h"

#define MAX_ATTEMPTS 6
#define TYPICAL_EVENT_BYTES 12
#define TRIAL_PARTS 8

struct thread_rows {
    struct slice_row calls, chart;
    uint64_t charted_until_ns;
};

struct exporting {
    struct trace trace;
    struct nesting nesting;
    struct thread_rows *rows; // by track
    uint32_t blocked_name;
    id_vec names;
    const struct capture *capture;
    struct wait_order charted;
};

static void on_open(void *context, uint32_t track, struct slice *slice,
                    UNUSED const struct slice *parent, struct bytes arguments)
{
    struct exporting *work = context;
    const struct function_item *function = function_at(work->trace.catalog, slice->function);
    slice_row_open(&work->rows[track].calls, (uint32_t)function->name, category_of(function),
                   slice->start.ns, arguments);
}

static void on_close(void *context, uint32_t track, UNUSED struct slice *slice, struct moment end,
                     struct bytes arguments)
{
    struct exporting *work = context;
    slice_row_close(&work->trace, &work->rows[track].calls, end.ns, arguments);
}

static void cut_chart(struct exporting *work, struct thread_rows *rows, size_t depth, uint64_t ns)
{
    while (rows->chart.open.count > depth)
        slice_row_close(&work->trace, &rows->chart, ns, (struct bytes){0});
}

// A sample stands for the time before it. Frames that it shares with the last one go on.
static void extend_chart(void *context, const struct event *event)
{
    struct exporting *work = context;
    const struct catalog *catalog = work->trace.catalog;
    struct thread_rows *rows = &work->rows[event->track];
    uint64_t start_ns = MAX(MAX(excess(event->ns, event->value), rows->charted_until_ns),
                            track_at(catalog, event->track)->start_ns);
    if (start_ns >= event->ns)
        return;
    frames_of_stack(catalog, event->id, &work->names);
    VEC_EACH (name, work->names)
        *name = (uint32_t)function_at(catalog, frame_at(catalog, *name)->function)->name;
    if (event->kind == EVENT_BLOCKED)
        VEC_PUSH(work->names, work->blocked_name);

    // After a longer gap, nothing is known to have gone on.
    bool follows_on = start_ns - rows->charted_until_ns <=
                      MAX(10 * NS_PER_MS, MIN(event->value, 100 * NS_PER_MS));
    size_t shared = 0;
    while (follows_on && shared < MIN(work->names.count, rows->chart.open.count) &&
           rows->chart.open.items[shared].name == work->names.items[shared])
        shared++;
    cut_chart(work, rows, shared, rows->charted_until_ns);
    for (size_t i = shared; i < work->names.count; i++)
        slice_row_open(&rows->chart, work->names.items[i],
                       work->names.items[i] == work->blocked_name ? CATEGORY_BLOCKED
                                                                  : CATEGORY_SAMPLE,
                       start_ns, (struct bytes){0});
    rows->charted_until_ns = event->ns;
}

static void take_event(void *context, const struct event *event)
{
    struct exporting *work = context;
    struct event corrected;
    if (UNLIKELY(work->capture->corrections.count > 1)) {
        corrected = *event;
        corrected.ns = capture_run_ns(work->capture, event->ns) - work->trace.shift_ns;
        event = &corrected;
    }
    if (!work->trace.filter->tracks[event->track])
        return;
    nesting_take(&work->nesting, event);
    if (event->kind == EVENT_SAMPLE)
        trace_write_sample(&work->trace, event);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED)
        wait_order_take(&work->charted, event);
    else if (event->kind == EVENT_OPERATION)
        devices_write_operation(&work->trace, event);
    else if (event->kind == EVENT_COUNTER)
        trace_write_counter(&work->trace, event);
    else if (event->kind == EVENT_INSTANT || event->kind == EVENT_DETAIL ||
             event->kind == EVENT_LOSS)
        slice_row_mark(&work->trace, &work->rows[event->track].calls, event);
}

static void write_capture(struct trace trace, struct capture *capture)
{
    uint32_t tracks = track_count(trace.catalog);
    struct exporting work = {trace,
                             {.catalog = trace.catalog, .sink = {on_open, on_close, NULL, &work}},
                             NEW_ARRAY(struct thread_rows, tracks),
                             catalog_string(&capture->catalog, "[blocked]"),
                             .capture = capture,
                             .charted.sink = {extend_chart, &work}};
    for (uint32_t id = 0; id < tracks; id++)
        work.rows[id] = (struct thread_rows){
            {id},
            {id, text_format("%s samples",
                             catalog_text(trace.catalog, track_at(trace.catalog, id)->name))}};
    frames_complete(&capture->catalog);
    trace_begin(&work.trace, capture);
    trace_describe_counters(&work.trace);
    devices_begin(&work.trace, capture);
    capture_replay(capture, (struct event_sink){take_event, &work});
    wait_order_end(&work.charted);
    nesting_end(&work.nesting, capture->end_ns);
    for (struct thread_rows *rows = work.rows; rows < work.rows + tracks; rows++) {
        cut_chart(&work, rows, 0, rows->charted_until_ns);
        slice_row_free(&rows->calls);
        slice_row_free(&rows->chart);
    }
    devices_end(&work.trace);
    free(work.rows);
    VEC_FREE(work.names);
    VEC_FREE(work.trace.frames);
    map_free(&work.trace.shown_ids);
}

static uint64_t write_trace(struct export_job *job, const struct filter *filters,
                            struct thinning *thinning)
{
    struct packets packets;
    packets_open(&packets, job->out);
    VEC_EACH (capture, *job->run) {
        write_capture(
            (struct trace){
                &packets, thinning, &capture->catalog, &filters[capture - job->run->items],
                capture->shift_ns, .links_by_flows = job->settings->gpu_links == LINK_BY_FLOWS,
                .host = job->run->count > 1 ? fact_text(&capture->catalog, FACT_HOST) : NULL},
            capture);
    }
    packets_close(&packets);
    return packets.written_bytes;
}

static uint64_t slice_total(const struct thinning *thinning)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < DURATION_CLASSES; i++)
        total += thinning->slices_by_length[i];
    return total;
}

// Points may take up to half of what fits, and the longest slices the rest.
static struct thinning thin_further(const struct thinning *last, uint64_t written_bytes,
                                    int attempt)
{
    double room = (double)(last->slices_kept + last->points_kept) * (double)last->budget_bytes /
                  (double)written_bytes * (attempt > 0 ? 0.6 : 0.8);
    double room_for_points = MAX(MAX(room / 2, room - (double)slice_total(last)), 1);
    struct thinning next = {
        .point_step = MAX(last->point_step, 1 + (uint64_t)((double)last->points / room_for_points)),
        .budget_bytes = last->budget_bytes};
    room -= (double)last->points / (double)next.point_step;
    unsigned class = duration_class(UINT64_MAX >> 2);
    while (class && (room -= (double)last->slices_by_length[class - 1]) >= 0)
        class --;
    next.shortest_ns =
        MAX(duration_class_start_ns(class), last->shortest_ns + last->shortest_ns / 4);
    return next;
}

static char *describe_thinning(const struct thinning *thinning)
{
    SCOPED_BUFFER(text);
    uint64_t total = slice_total(thinning);
    if (thinning->slices_kept < total)
        buffer_print(&text, "%" PRIu64 " of %" PRIu64 " slices, those shorter than %s",
                     total - thinning->slices_kept, total,
                     format_ns((double)thinning->shortest_ns).text);
    if (thinning->point_step > 1)
        buffer_print(&text, "%sall but 1 in %" PRIu64 " samples, instants and counter values",
                     text.count ? ", and " : "", thinning->point_step);
    return text.count
               ? text_format("to keep to %s, it leaves out %s",
                             format_bytes((double)thinning->budget_bytes).text, buffer_text(&text))
               : NULL;
}

struct error *export_perfetto(struct export_job *job)
{
    struct filter *filters;
    struct error *error = filters_make(&filters, job->run, job->settings);
    clocks_align(job->run);
    uint64_t events = 0;
    VEC_EACH (capture, *job->run)
        events += fact_value(&capture->catalog, FACT_EVENTS);
    // Where it is unlikely to fit, a small part is enough to learn how much will.
    bool is_trial = job->budget_bytes && events * TYPICAL_EVENT_BYTES > job->budget_bytes;
    struct thinning thinning = {.point_step = 1,
                                .budget_bytes =
                                    job->budget_bytes / (is_trial ? TRIAL_PARTS : 1) + is_trial};
    for (int attempt = -is_trial; !error; attempt++) {
        uint64_t written_bytes = write_trace(job, filters, &thinning);
        if (!job->budget_bytes || (!thinning.overflowed && written_bytes <= job->budget_bytes))
            break;
        thinning.budget_bytes = job->budget_bytes;
        thinning = thin_further(&thinning, written_bytes, attempt);
        if (attempt == MAX_ATTEMPTS)
            error = error_new("the trace does not fit in --export-budget (%s)",
                              format_bytes((double)job->budget_bytes).text);
        else if (fseek(job->out, 0, SEEK_SET) < 0 || ftruncate(fileno(job->out), 0) < 0)
            error = error_errno("cannot write the trace again");
    }
    job->remark = error ? NULL : describe_thinning(&thinning);
    VEC_EACH (capture, *job->run)
        if (!error && !job->remark && fact_value(&capture->catalog, FACT_SUMMARY_ONLY))
            job->remark =
                text_copy("it holds no timeline, since the run was recorded with --summary-only");
    filters_free(filters, job->run->count);
    return error;
}
