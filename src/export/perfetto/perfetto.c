// Streams a run into one Perfetto trace.

#include "analysis/summaries/excerpt.h"
#include "analysis/summaries/frames.h"

#include "analysis/waits/wait_order.h"
#include "base/units.h"
#include "capture/nesting.h"
#include "capture/replay.h"
#include "export/exporters.h"
#include "export/perfetto/devices.h"
#include "export/perfetto/gaps.h"
#include "export/perfetto/path.h"
#include "export/perfetto/python.h"
#include "export/perfetto/size_limit.h"
#include "export/perfetto/slices.h"

// A gap between samples up to the first, or up to the sample's own length but at most the second,
// is jitter. After a longer one, nothing is known to have gone on.
#define BRIDGED_GAP_NS (10 * NS_PER_MS)
#define LONGEST_BRIDGED_GAP_NS (100 * NS_PER_MS)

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
    struct python_rows *python;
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
    python_rows_chart(work->python, event);
    frames_of_stack(catalog, event->id, &work->names);
    VEC_EACH (name, work->names)
        *name = (uint32_t)function_at(catalog, frame_at(catalog, *name)->function)->name;
    if (event->kind == EVENT_BLOCKED)
        VEC_PUSH(work->names, work->blocked_name);

    bool follows_on = start_ns - rows->charted_until_ns <=
                      MAX(BRIDGED_GAP_NS, MIN(event->value, LONGEST_BRIDGED_GAP_NS));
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
    if (event->kind > EVENT_INSTANT)
        python_rows_take(work->python, event);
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

static void write_capture(struct trace trace, const struct capture *capture)
{
    uint32_t tracks = track_count(trace.catalog);
    struct exporting work = {
        .trace = trace,
        .nesting = {.catalog = trace.catalog,
                    .sink = {.open = on_open, .close = on_close, .context = &work}},
        .rows = NEW_ARRAY(struct thread_rows, tracks),
        .blocked_name = strings_find(&capture->catalog.strings, BLOCKED_FRAME_NAME),
        .capture = capture,
        .charted.sink = {.take = extend_chart, .context = &work}};
    for (uint32_t id = 0; id < tracks; id++)
        work.rows[id] = (struct thread_rows){
            .calls.track = id,
            .chart = {
                .track = id,
                .title = text_format(
                    "%s samples", catalog_text(trace.catalog, track_at(trace.catalog, id)->name))}};

    trace_begin(&work.trace, capture);
    trace_describe_counters(&work.trace);
    trace_write_gaps(&work.trace, capture);
    devices_begin(&work.trace, capture);
    work.python = python_rows_begin(&work.trace);
    capture_replay(capture, (struct event_sink){.take = take_event, .context = &work});
    wait_order_end(&work.charted);
    nesting_end(&work.nesting, capture->end_ns);
    for (struct thread_rows *rows = work.rows; rows < work.rows + tracks; rows++) {
        cut_chart(&work, rows, 0, rows->charted_until_ns);
        slice_row_free(&rows->calls);
        slice_row_free(&rows->chart);
    }
    python_rows_end(work.python);
    devices_end(&work.trace);
    strings_free(&work.trace.own_strings);
    free(work.rows);
    VEC_FREE(work.names);
    VEC_FREE(work.trace.frames);
    map_free(&work.trace.shown_ids);
}

struct filtered_run {
    const struct export_request *request;
    struct excerpt excerpt;
    struct filter *filters;        // by capture
    const struct profile *profile; // NULL if the trace has no critical path
};

static void write_run(void *context, struct packets *packets, struct trace_cut *cut)
{
    const struct filtered_run *run = context;
    const struct export_request *request = run->request;
    VEC_EACH (capture, run->excerpt.run)
        write_capture(
            (struct trace){.packets = packets,
                           .thinning = &cut->thinning,
                           .catalog = &capture->catalog,
                           .filter = &run->filters[capture - run->excerpt.run.items],
                           .shift_ns = capture->shift_ns,
                           .host = request->run->count > 1 ? fact_text(&capture->catalog, FACT_HOST)
                                                           : NULL,
                           .links_by_flows = request->settings->gpu_links == LINK_BY_FLOWS},
            capture);
    if (run->profile)
        trace_write_path(packets, &cut->thinning, run->profile);
}

struct error *export_perfetto(struct export_request *request)
{
    struct filtered_run run = {.request = request};
    struct error *error = filters_make(&run.filters, request->run, request->settings);
    if (!error && run_has_several_tracks(request->run))
        error = export_request_profile(request, &run.profile);

    // A file that has a size to keep to is written while the user waits.
    excerpt_init(&run.excerpt, request->run, NULL,
                 request->budget_bytes ? request->settings->read_budget : SETTING_OFF);
    struct size_limit limit = {.bytes = (double)request->budget_bytes, .keeps = KEEP_LONGEST};
    VEC_EACH (capture, *request->run)
        limit.events += fact_value(&capture->catalog, FACT_EVENTS);
    limit.events = (uint64_t)((double)limit.events * run.excerpt.window_share);
    struct trace_cut cut;
    if (!error)
        error = trace_write_within(
            request->out, limit, (struct trace_writer){.write = write_run, .context = &run}, &cut);
    request->remark = error ? NULL : trace_cut_describe_thinning(&cut);
    if (!error && run.excerpt.window_share < 1) {
        SCOPED_MEMORY char *thinning = request->remark;
        request->remark = text_format("it has stretches with %.2g%% of the recorded events%s%s",
                                      MIN(100 * run.excerpt.window_share, 99), thinning ? "; " : "",
                                      thinning ? thinning : "");
    }
    VEC_EACH (capture, *request->run)
        if (!error && !request->remark && fact_value(&capture->catalog, FACT_SUMMARY_ONLY))
            request->remark =
                text_copy("it holds no timeline, since the run was recorded with --summary-only");
    excerpt_free(&run.excerpt);
    filters_free(run.filters, request->run->count);
    return error;
}
