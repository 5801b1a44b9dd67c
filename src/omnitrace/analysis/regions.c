#include "omnitrace/analysis/regions.h"

#include "analysis/summaries/frames.h"
#include "analysis/waits/wait_order.h"
#include "capture/nesting.h"
#include "capture/operation.h"
#include "capture/replay.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/analysis/selection.h"

// A region that is due just as a window ends still counts, though the sleeps before it ran over. A
// window is stretched by a twentieth for that, and by at most a few scheduler ticks.
#define WINDOW_SLACK_NS (20 * NS_PER_MS)
#define WINDOW_SLACK_DIVISOR 20

struct naming {
    uint32_t label, category; // no label if it is left out
    bool is_known;
    bool obeys_stop; // it is left out while the program has stopped tracing
    bool is_loop;
};

struct entry {
    struct naming naming;
    uint64_t ns;
};

struct track_state {
    bool has_begun, is_stopped;
    VEC(struct entry) open; // with those that are left out
    VEC(double) at_open;    // the readings when each open region began
    double readings[MOST_SERIES];
    size_t resumes_below; // tracing goes on when fewer are open
    uint64_t first_ns, sampled_cpu_ns;
    int is_sampled[2]; // on and off the processor: 0 if unknown, and -1 for no
};

struct replaying {
    const struct omni_settings *settings;
    const struct omni_part *part;
    struct catalog *catalog;
    uint32_t group;
    const series_vec *series;
    struct omni_sink sink;
    struct nesting nesting;
    struct track_state *tracks;
    struct naming *namings;
    uint32_t reading_names[MOST_SERIES], category_argument;
    omni_period_vec periods;
    uint64_t start_ns;
    struct omni_sample sample;
    bool has_samples, has_inlines, has_realtime, has_overflow, has_selection;
    uint64_t delays_ns[2]; // before samples count: by CPU time, and by real time
    uint64_t sampling_ns;
    struct wait_order sampled;
};

static struct naming naming_make(struct replaying *work, const char *label, const char *category)
{
    return (struct naming){.label = omni_category_is_on(work->settings, category)
                                        ? catalog_string(work->catalog, label)
                                        : 0,
                           .category = catalog_string(work->catalog, category),
                           .is_known = true,
                           .obeys_stop =
                               text_equal(category, "host") || text_equal(category, "python")};
}

static struct naming naming_of(struct replaying *work, uint32_t function)
{
    struct naming *naming = &work->namings[function];
    if (LIKELY(naming->is_known))
        return *naming;
    struct omni_label label = omni_label_of(work->settings, work->catalog, function);
    *naming = naming_make(work, label.text, label.category);
    naming->is_loop = function_at(work->catalog, function)->kind == FUNCTION_LOOP;
    free(label.text);
    return *naming;
}

static double *readings_of(struct replaying *work, uint32_t track, size_t series)
{
    bool is_of_process = work->series->items[series].component->method >= BY_CHANGE;
    return &work->tracks[is_of_process ? track_at(work->catalog, track)->parent : track]
                .readings[series];
}

static void open_entry(struct replaying *work, struct omni_region region, struct naming naming)
{
    struct track_state *state = &work->tracks[region.track];
    VEC_PUSH(state->open, {.naming = naming, .ns = region.ns});
    if (!naming.label)
        return;
    for (size_t i = 0; i < work->series->count; i++)
        VEC_PUSH(state->at_open, *readings_of(work, region.track, i));
    region.label = naming.label;
    region.category = naming.category;
    work->sink.open(work->sink.context, &region);
}

// `net_ns` is the region's length without what the probes took.
static void close_entry(struct replaying *work, struct omni_region region, uint64_t net_ns)
{
    struct track_state *state = &work->tracks[region.track];
    struct entry entry = state->open.items[--state->open.count];
    if (state->open.count < state->resumes_below) {
        state->is_stopped = false;
        state->resumes_below = 0;
    }
    if (!entry.naming.label)
        return;
    double values[MOST_SERIES];
    state->at_open.count -= work->series->count;
    for (size_t i = 0; i < work->series->count; i++) {
        enum component_method method = work->series->items[i].component->method;
        double now = *readings_of(work, region.track, i),
               gain = now - state->at_open.items[state->at_open.count + i];
        values[i] = method == BY_CLOCK   ? (double)net_ns
                    : method == BY_TRIPS ? 1
                    : method == BY_LEVEL ? now
                    : method == BY_SHARE
                        ? MIN(100 * gain / (double)MAX(region.ns - entry.ns, 1), 100)
                        : gain;
    }
    region.label = entry.naming.label;
    region.category = entry.naming.category;
    work->sink.close(work->sink.context, &region, values);
}

static bool is_in_window(const struct replaying *work, uint64_t ns)
{
    return omni_periods_hold(&work->periods, excess(ns, work->start_ns)) ||
           omni_periods_hold(&work->periods,
                             excess(ns, work->start_ns + MIN(work->periods.items->duration_ns /
                                                                 WINDOW_SLACK_DIVISOR,
                                                             WINDOW_SLACK_NS)));
}

static bool is_selected(const struct replaying *work, uint32_t track, uint64_t ns)
{
    return !work->has_selection || omni_selection_holds(work->part, track, ns);
}

static void begin_thread(struct replaying *work, uint32_t id)
{
    const struct track_item *track = track_at(work->catalog, id),
                            *process = track_at(work->catalog, track->parent);
    struct track_state *state = &work->tracks[id];
    bool is_main = track->tid == track->pid;
    struct naming naming =
        naming_make(work, is_main ? catalog_text(work->catalog, process->name) : "start_thread",
                    is_main ? "host" : "pthread");
    naming.label = is_in_window(work, track->start_ns) &&
                           (!is_main || omni_on(work->settings, OMNI_ROOT_REGION))
                       ? naming.label
                       : 0;
    naming.obeys_stop = false;
    state->has_begun = true;
    state->is_stopped = work->tracks[track->parent].is_stopped;
    state->first_ns = track->start_ns;
    open_entry(work, (struct omni_region){.track = id, .ns = track->start_ns}, naming);
}

// A user region may name another category in its first argument.
static struct naming naming_by_argument(struct replaying *work, uint32_t function,
                                        struct bytes arguments)
{
    struct argument argument;
    struct cursor in = cursor_over(arguments);
    if (!argument_read(&in, &argument) || argument.name != work->category_argument)
        return naming_of(work, function);
    SCOPED_MEMORY char *category =
        text_copy_part((const char *)argument.text.data, argument.text.size);
    return naming_make(
        work, catalog_text(work->catalog, function_at(work->catalog, function)->name), category);
}

static void on_open(void *context, uint32_t track, struct slice *slice, const struct slice *parent,
                    struct bytes arguments)
{
    struct replaying *work = context;
    struct naming naming = naming_by_argument(work, slice->function, arguments);
    bool is_inner_loop = naming.is_loop && parent && parent->kind == FUNCTION_LOOP;
    if (!slice->continued)
        slice->counted = !is_inner_loop && !(naming.obeys_stop && work->tracks[track].is_stopped) &&
                         is_in_window(work, slice->start.ns) &&
                         is_selected(work, track, slice->start.ns);
    naming.label = slice->counted ? naming.label : 0;
    open_entry(work,
               (struct omni_region){.track = track,
                                    .ns = slice->start.ns,
                                    .arguments = arguments,
                                    .is_resumed = slice->continued},
               naming);
}

static void on_close(void *context, uint32_t track, struct slice *slice, struct moment end,
                     struct bytes arguments)
{
    close_entry(context,
                (struct omni_region){.track = track,
                                     .function = slice->function,
                                     .ns = end.ns,
                                     .arguments = arguments,
                                     .is_resumed = slice->continued},
                end.net_ns - slice->start.net_ns);
}

// Leaving the traced function in which tracing was stopped starts it again.
static void take_start_or_stop(struct replaying *work, uint32_t track, const char *name)
{
    struct track_state *state = &work->tracks[track];
    state->is_stopped = text_after(name, "stop");
    state->resumes_below = state->is_stopped ? state->open.count : 0;
    while (state->resumes_below &&
           !(state->open.items[state->resumes_below - 1].naming.obeys_stop &&
             state->open.items[state->resumes_below - 1].naming.label))
        state->resumes_below--;
    if (!strstr(name, "thread"))
        work->tracks[track_at(work->catalog, track)->parent].is_stopped = state->is_stopped;
}

static void take_reading(struct replaying *work, const struct event *event)
{
    const struct counter_item *counter =
        event->kind == EVENT_COUNTER ? counter_at(work->catalog, event->id) : NULL;
    struct argument argument;
    for (size_t i = 0; i < work->series->count; i++) {
        if (counter && counter->name == work->reading_names[i] &&
            work->series->items[i].component->method >= BY_CHANGE)
            work->tracks[counter->track].readings[i] = double_from_bits(event->value);
        for (struct cursor in = cursor_over(event->arguments);
             !counter && !event->id && argument_read(&in, &argument);)
            work->tracks[event->track].readings[i] +=
                argument.name == work->reading_names[i] ? (double)argument.value : 0;
    }
}

static bool is_sampled(struct replaying *work, uint32_t track, bool is_blocked)
{
    int *known = &work->tracks[track].is_sampled[is_blocked];
    if (!*known) {
        const char *own =
            omni_text(work->settings, is_blocked           ? OMNI_SAMPLING_REALTIME_TIDS
                                      : work->has_overflow ? OMNI_SAMPLING_OVERFLOW_TIDS
                                                           : OMNI_SAMPLING_CPUTIME_TIDS);
        *known = omni_ids_have(*own ? own : omni_text(work->settings, OMNI_SAMPLING_TIDS),
                               work->part->tracks[track].number)
                     ? 1
                     : -1;
    }
    return *known > 0;
}

static bool keeps_sample(struct replaying *work, const struct event *event)
{
    struct track_state *state = &work->tracks[event->track];
    bool is_blocked = event->kind == EVENT_BLOCKED,
         has_cputime = !work->has_realtime || work->has_overflow ||
                       omni_on(work->settings, OMNI_SAMPLING_CPUTIME);
    state->sampled_cpu_ns += is_blocked ? 0 : event->value;
    bool by_cpu = !is_blocked && has_cputime && is_sampled(work, event->track, false) &&
                  state->sampled_cpu_ns >= work->delays_ns[0],
         by_clock = work->has_realtime && is_sampled(work, event->track, true) &&
                    excess(event->ns, state->first_ns) >= work->delays_ns[1];
    return work->has_samples && (by_cpu || by_clock) &&
           is_selected(work, event->track, event->ns) &&
           (!work->sampling_ns ||
            excess(event->ns, work->start_ns) <= work->sampling_ns + work->delays_ns[by_clock]);
}

static void take_sample(void *context, const struct event *event)
{
    struct replaying *work = context;
    struct omni_sample *sample = &work->sample;
    if (!keeps_sample(work, event))
        return;
    frames_of_stack(work->catalog, event->id, &sample->frames);
    size_t kept = sample->labels.count = 0;
    VEC_EACH (frame, sample->frames) {
        const struct frame_item *item = frame_at(work->catalog, *frame);
        if (item->inlined_into && !work->has_inlines)
            continue;
        sample->frames.items[kept++] = *frame;
        VEC_PUSH(sample->labels, (uint32_t)function_at(work->catalog, item->function)->name);
    }
    sample->frames.count = kept;
    sample->event = event;
    sample->track = event->track;
    sample->ns = event->ns;
    sample->wall_ns = event->value;
    sample->cpu_ns = event->kind == EVENT_SAMPLE ? event->value : 0;
    work->sink.sample(work->sink.context, sample);
}

static void take_named(struct replaying *work, const struct event *event)
{
    const char *name = catalog_text(work->catalog, function_at(work->catalog, event->id)->name);
    uint64_t ns = event->ns;
    if (event->kind == EVENT_OPERATION) {
        // A device's work belongs to the time of its launch.
        struct operation operation = operation_read(event);
        ns = excess(operation.start_ns, operation.delay_ns);
        if (!work->namings[event->id].is_known && naming_of(work, event->id).label &&
            !omni_operation_is_on(work->settings, operation.kind, name))
            work->namings[event->id].label = 0;
    }
    struct naming naming = naming_of(work, event->id);
    if (event->kind == EVENT_INSTANT && text_after(name, OMNI_CONTROL_PREFIX))
        take_start_or_stop(work, event->track, name + strlen(OMNI_CONTROL_PREFIX));
    else if (naming.label && is_in_window(work, ns) && is_selected(work, event->track, ns))
        work->sink.other(work->sink.context, event,
                         &(struct omni_region){.track = event->track,
                                               .label = naming.label,
                                               .category = naming.category,
                                               .ns = event->ns,
                                               .arguments = event->arguments});
}

static void take_event(void *context, const struct event *event)
{
    struct replaying *work = context;
    uint32_t track = event->kind == EVENT_COUNTER
                         ? (uint32_t)counter_at(work->catalog, event->id)->track
                         : event->track;
    if (!omni_part_has(work->part, track, work->group))
        return;
    if (UNLIKELY(!work->tracks[event->track].has_begun) &&
        track_at(work->catalog, event->track)->kind == TRACK_THREAD)
        begin_thread(work, event->track);
    nesting_take(&work->nesting, event);
    if (event->kind == EVENT_CHARGE || event->kind == EVENT_COUNTER)
        take_reading(work, event);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED)
        wait_order_take(&work->sampled, event);
    else if (event->kind == EVENT_INSTANT || event->kind == EVENT_OPERATION)
        take_named(work, event);
    else if (event->kind == EVENT_DETAIL ||
             (event->kind == EVENT_COUNTER && is_selected(work, track, event->ns)))
        work->sink.other(work->sink.context, event, NULL);
}

static uint64_t delay_ns(const struct omni_settings *settings, enum omni_key own)
{
    return omni_ns(settings, omni_number(settings, own) > 0 ? own : OMNI_SAMPLING_DELAY);
}

// When the first thread began. The capture begins earlier, while the probes are planned.
static uint64_t program_start_ns(const struct capture *capture)
{
    uint64_t start_ns = capture->end_ns;
    for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
        if (track_at(&capture->catalog, id)->kind == TRACK_THREAD)
            start_ns = MIN(start_ns, track_at(&capture->catalog, id)->start_ns);
    return start_ns;
}

static void end_threads(struct replaying *work)
{
    for (uint32_t id = 1; id < track_count(work->catalog); id++) {
        const struct track_item *track = track_at(work->catalog, id);
        struct track_state *state = &work->tracks[id];
        uint64_t end_ns =
            MAX(track->end_ns ? track->end_ns : work->part->capture->end_ns, track->start_ns);
        if (track->kind == TRACK_THREAD && !state->has_begun &&
            omni_part_has(work->part, id, work->group))
            begin_thread(work, id);
        if (state->open.count)
            close_entry(work, (struct omni_region){.track = id, .ns = end_ns},
                        end_ns - track->start_ns);
        VEC_FREE(state->open);
        VEC_FREE(state->at_open);
    }
}

void omni_replay(const struct omni_run *run, const struct omni_part *part, uint32_t group,
                 const series_vec *series, struct omni_sink sink)
{
    const struct omni_settings *settings = run->settings;
    struct catalog *catalog = &part->capture->catalog;
    struct replaying work = {
        .settings = settings,
        .part = part,
        .catalog = catalog,
        .group = group,
        .series = series,
        .sink = sink,
        .nesting = {.catalog = catalog,
                    .sink = {.open = on_open, .close = on_close, .finish = NULL, .context = &work},
                    .probe_cost_ps = fact_value(catalog, FACT_PROBE_COST_PS)},
        .tracks = NEW_ARRAY(struct track_state, track_count(catalog)),
        .namings = NEW_ARRAY(struct naming, function_count(catalog)),
        .category_argument = catalog_string(catalog, OMNI_CATEGORY_ARGUMENT),
        .start_ns = program_start_ns(part->capture),
        .has_samples = omni_on(settings, OMNI_USE_SAMPLING),
        .has_selection = *omni_text(settings, OMNI_SELECTED_REGIONS),
        .has_inlines = omni_on(settings, OMNI_SAMPLING_INCLUDE_INLINES),
        .has_realtime = omni_on(settings, OMNI_SAMPLING_REALTIME),
        .has_overflow = omni_on(settings, OMNI_SAMPLING_OVERFLOW),
        .delays_ns = {delay_ns(settings, OMNI_SAMPLING_CPUTIME_DELAY),
                      delay_ns(settings, OMNI_SAMPLING_REALTIME_DELAY)},
        .sampling_ns = omni_ns(settings, OMNI_SAMPLING_DURATION),
        .sampled.sink = {.take = take_sample, .context = &work}};
    error_free(omni_periods_read(settings, &work.periods));
    for (size_t i = 0; i < series->count; i++)
        work.reading_names[i] = catalog_string(catalog, series->items[i].reading);
    for (uint32_t id = 1; id < track_count(catalog); id++)
        work.tracks[id].is_stopped = !omni_on(settings, OMNI_INIT_ENABLED);
    // Other ranks' chunks are not even unpacked, or a node's files would cost its ranks squared.
    SCOPED_MEMORY uint32_t *merged = NEW_ARRAY(uint32_t, track_count(catalog));
    for (uint32_t id = 0; id < track_count(catalog); id++)
        merged[id] = omni_part_has(part, id, group) ? GROUP_FIRST_FREE : GROUP_LEFT_OUT;
    replay_groups(part->capture, merged, (struct event_sink){.take = take_event, .context = &work});
    wait_order_end(&work.sampled);
    nesting_end(&work.nesting, part->capture->end_ns);
    end_threads(&work);
    free(work.tracks);
    free(work.namings);
    VEC_FREE(work.periods);
    VEC_FREE(work.sample.frames);
    VEC_FREE(work.sample.labels);
}
