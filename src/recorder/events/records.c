#include "recorder/events/records.h"

#include <inttypes.h>

#include "base/secrets.h"
#include "binary/elf/elf_image.h"
#include "capture/operation.h"
#include "recorder/causal/experiments.h"
#include "recorder/events/late_regions.h"
#include "recorder/events/off_cpu.h"
#include "recorder/events/python_events.h"
#include "recorder/events/queues.h"
#include "recorder/events/waits.h"
#include "recorder/governor/signal_cost.h"
#include "recorder/metrics/file_totals.h"
#include "recorder/metrics/process_metrics.h"
#include "recorder/metrics/tallies.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/wire_names.h"
#include "wire/interpreter.h"
#include "wire/named_frame.h"

// A record can be newer than the clock reading that it is completed with, by as long as a drain
// takes. One that is further ahead has been overwritten.
#define MAX_AHEAD_MS 60000

struct records {
    struct sink *out;
    struct wire_names *names;
    struct stacks *stacks;
    struct file_totals *files;
    struct tallies *tallies;
    struct process_metrics *metrics;
    struct signal_cost *signal_cost;
    struct experiments *experiments;
    struct buffer arguments; // of the event being made
};

struct records *records_new(struct sink *out, struct wire_names *names, struct stacks *stacks,
                            struct file_totals *files, struct tallies *tallies,
                            struct process_metrics *metrics, struct signal_cost *signal_cost,
                            struct experiments *experiments)
{
    struct records *records = NEW(struct records);
    *records = (struct records){.out = out,
                                .names = names,
                                .stacks = stacks,
                                .files = files,
                                .tallies = tallies,
                                .metrics = metrics,
                                .signal_cost = signal_cost,
                                .experiments = experiments};
    return records;
}

static struct bytes append_arguments(struct records *records, struct process *process,
                                     struct bytes payload)
{
    for (struct cursor in = cursor_over(payload); cursor_left(&in);) {
        struct record_argument wire;
        if (cursor_left(&in) < sizeof wire)
            break;
        memcpy(&wire, in.at, sizeof wire);
        in.at += sizeof wire;
        struct argument argument = {.name = name_id(records->names, process, wire.name, USE_STRING),
                                    .type = wire.type,
                                    .value = wire.value};
        if (wire.type == ARGUMENT_STRING) {
            argument.text = cursor_bytes(&in, wire.value);
            cursor_bytes(&in, -wire.value % 8);
        } else if (wire.type == ARGUMENT_NAME) {
            argument.value = name_id(records->names, process, (arena_ref)wire.value, USE_STRING);
        } else if (wire.type == ARGUMENT_TICKS) {
            argument.type = ARGUMENT_KEY;
            argument.value = ticks_scaled(wire.value, records->out->time.latest.slope);
        } else if (wire.type == ARGUMENT_SITE) {
            argument.type = ARGUMENT_KEY;
            argument.value = tallies_stack(records->tallies, process, (arena_ref)wire.value);
        }
        if (argument.name && argument.type < ARGUMENT_TYPES && !in.failed)
            argument_write(&records->arguments, &argument);
    }
    return buffer_bytes(&records->arguments);
}

static struct bytes convert_arguments(struct records *records, struct process *process,
                                      struct bytes payload)
{
    records->arguments.count = 0;
    return append_arguments(records, process, payload);
}

static void write_without_secret(struct records *records, struct secrets_call *call,
                                 struct argument argument)
{
    const char *name = catalog_text(records->out->catalog, argument.name);
    SCOPED_MEMORY char *shown = NULL;
    if (argument.type == ARGUMENT_STRING) {
        shown = secrets_hide_argument(call, name, argument.text);
    } else if (argument.type == ARGUMENT_INT && secrets_go_by(name)) {
        SCOPED_MEMORY char *digits = text_format("%" PRId64, (int64_t)argument.value);
        shown =
            secrets_hide_argument(call, name, (struct bytes){(uint8_t *)digits, strlen(digits)});
    }
    if (shown && (argument.type == ARGUMENT_STRING || strcmp(shown, SECRET_HIDDEN) == 0)) {
        argument.type = ARGUMENT_STRING;
        argument.text = (struct bytes){(uint8_t *)shown, strlen(shown)};
    }
    argument_write(&records->arguments, &argument);
}

// Annotations are chosen by the program's author, but a Python function's arguments by nobody.
static void hide_secret_arguments(struct records *records, struct event *event)
{
    if (function_at(records->out->catalog, event->id)->kind != FUNCTION_PYTHON)
        return;
    SCOPED_BUFFER(given);
    buffer_append(&given, event->arguments.data, event->arguments.size);
    records->arguments.count = 0;
    struct secrets_call call = {.function = event->id};
    struct argument argument;
    for (struct cursor in = cursor_over(buffer_bytes(&given)); argument_read(&in, &argument);)
        write_without_secret(records, &call, argument);
    event->arguments = buffer_bytes(&records->arguments);
}

static void append_key(struct records *records, const char *name, uint64_t value)
{
    if (value)
        argument_write(&records->arguments,
                       &(struct argument){.name = catalog_string(records->out->catalog, name),
                                          .type = ARGUMENT_KEY,
                                          .value = value});
}

static bool take_operation(struct records *records, struct process *process, struct bytes payload,
                           struct event *event)
{
    struct record_operation header;
    if (!event->id || !ELF_ITEM(payload, 0, &header) || header.kind >= OPERATION_KINDS)
        return false;
    struct stream *stream = queue_stream(records->out, records->names, process, &header);
    // A stream cannot go back in time, and the start is coded against the time that it takes.
    event->ns = MAX(event->ns, stream->encoder.last_ns);
    records->arguments.count = 0;
    operation_write(
        &records->arguments,
        &(struct operation){.kind = header.kind,
                            .id = header.id,
                            .start_ns = timebase_ns(&records->out->time, header.launch_ticks) +
                                        (uint64_t)header.delay_ns,
                            .duration_ns = header.duration_ns,
                            .delay_ns = header.id ? (uint64_t)header.delay_ns : 0,
                            .launcher = queue_launcher(process, header.launcher_tid)},
        event->ns);
    append_key(records, ARG_SITE,
               header.site ? tallies_stack(records->tallies, process, header.site) : 0);
    append_key(records, ARG_FLAGS, header.flags);
    event->arguments = append_arguments(
        records, process,
        (struct bytes){payload.data + sizeof header, payload.size - sizeof header});
    stream_emit(&records->out->writer, stream, event);
    return true;
}

// The event gets a stream of its own: different threads' records are not read in the order of time.
static void process_emit_at_any_time(struct sink *out, struct process *process,
                                     const struct event *event)
{
    struct stream *stream = stream_open(process_track(out, process));
    stream_emit(&out->writer, stream, event);
    stream_release(stream);
}

static bool has_unwanted_path(struct records *records, struct bytes arguments)
{
    struct argument first;
    struct cursor in = cursor_over(arguments);
    return argument_read(&in, &first) && first.type == ARGUMENT_NAME &&
           !file_is_wanted(records->files, first.value);
}

static bool take_whole(struct records *records, struct process *process,
                       const struct record_origin *origin, uint64_t ticks, struct bytes payload,
                       struct event *event)
{
    struct record_argument length;
    if (!event->id || !ELF_ITEM(payload, 0, &length) || length.value > origin->recent_ticks)
        return false;
    event->arguments = convert_arguments(
        records, process,
        (struct bytes){payload.data + sizeof length, payload.size - sizeof length});
    if (has_unwanted_path(records, event->arguments))
        return true;
    thread_emit(records->out, origin->thread, origin->lane, event);
    thread_emit(records->out, origin->thread, origin->lane,
                &(struct event){.kind = EVENT_END,
                                .id = event->id,
                                .ns = timebase_ns(&records->out->time, ticks + length.value)});
    return true;
}

static bool take_demoted(struct sink *out, struct process *process, const struct event *event)
{
    if (!event->id)
        return false;
    function_edit(out->catalog, event->id)->demoted = 1;
    process_emit_at_any_time(out, process, event);
    return true;
}

static bool take_stack(struct records *records, struct process *process,
                       struct traced_thread *thread, uint32_t flags, struct bytes payload,
                       struct event *event)
{
    const struct record_stack *stack = (const struct record_stack *)payload.data;
    if (payload.size < sizeof *stack)
        return false;
    event->value = stack->weight_ns;
    event->detail = flags & STACK_CUT;
    event->id =
        stack_intern_timed(records->stacks, process, stack->addresses,
                           (payload.size - sizeof *stack) / sizeof(uint64_t), flags, event->value);
    records->signal_cost->uncharged_samples += event->kind == EVENT_SAMPLE;
    experiments_take_stack(records->experiments, event->id, event->value);
    if (event->kind == EVENT_SAMPLE)
        thread->sampled_stack = event->id;
    return true;
}

static void take_thread_start(struct records *records, struct traced_thread *thread,
                              arena_ref wait_state, struct record_thread details,
                              struct event *event)
{
    off_cpu_begin_thread(thread, wait_state, event->ns);
    experiments_take_thread_start(records->experiments, event->ns);
    thread->last_ns = event->ns;
    thread->labels = details.labels;
    if (thread->replaces_image || (track_is_shared(records->out, thread->track) &&
                                   track_at(records->out->catalog, thread->track)->start_ns)) {
        thread_emit(records->out, thread, 0,
                    &(struct event){.kind = EVENT_CLOSE,
                                    .ns = event->ns,
                                    .sp = details.stack_high,
                                    .value = details.stack_high - details.stack_low});
        return;
    }
    struct track_item *track = track_edit(records->out->catalog, thread->track);
    track->start_ns = event->ns;
    track->stack_low = details.stack_low;
    track->stack_high = details.stack_high;
    records->out->writer.events++;
}

static void take_usage(struct records *records, struct process *process,
                       struct traced_thread *thread, enum usage_scope scope,
                       struct record_usage usage, uint64_t ns)
{
    usage.name[sizeof usage.name - 1] = '\0';
    thread->last_ns = MAX(thread->last_ns, ns);
    records->out->writer.events++;
    if (scope == USAGE_THREAD_BEFORE || scope == USAGE_PROCESS_BEFORE) {
        metrics_take_earlier_usage(records->metrics,
                                   scope == USAGE_THREAD_BEFORE ? thread->track : process->track,
                                   &usage);
    } else if (scope == USAGE_PROCESS_END) {
        process->exit_ns = ns;
        metrics_take_process_usage(records->metrics, process, &usage, ns);
    } else {
        thread->has_exited = true;
        metrics_take_thread_usage(records->metrics, process, thread, &usage, ns);
    }
}

static void take_switch(struct sink *out, struct process *process,
                        const struct record_origin *origin, uint32_t flags, uint64_t ticks,
                        struct event *event)
{
    event->detail = flags & SWITCH_ON;
    fact_set(out->catalog, FACT_EVER_STOPPED, STOPPED_WITH_CALLS);
    if (flags & SWITCH_PROCESS) {
        process_emit_at_any_time(out, process, event);
    } else {
        origin->thread->stopped_since_ticks = event->detail ? 0 : ticks;
        thread_emit(out, origin->thread, origin->lane, event);
    }
}

static bool take_fiber(uint32_t flags, struct bytes payload, struct event *event)
{
    struct record_fiber fiber;
    if (!ELF_ITEM(payload, 0, &fiber))
        return false;
    *event = (struct event){.kind = EVENT_FIBER,
                            .detail = (flags & SWITCH_TO_NEW) != 0,
                            .ns = event->ns,
                            .sp = fiber.from,
                            .value = fiber.to};
    return true;
}

bool record_take(struct records *records, struct process *process,
                 const struct record_origin *origin, const struct record *record,
                 struct bytes payload)
{
    static const enum event_kind kinds[RECORD_KINDS] = {
        [RECORD_BEGIN] = EVENT_BEGIN,     [RECORD_END] = EVENT_END,
        [RECORD_INSTANT] = EVENT_INSTANT, [RECORD_COUNTER] = EVENT_COUNTER,
        [RECORD_DETAIL] = EVENT_DETAIL,   [RECORD_WHOLE] = EVENT_BEGIN,
        [RECORD_DEMOTED] = EVENT_DEMOTED, [RECORD_CHARGE] = EVENT_CHARGE,
        [RECORD_SAMPLE] = EVENT_SAMPLE,   [RECORD_BLOCKED] = EVENT_BLOCKED,
        [RECORD_SWITCH] = EVENT_SWITCH,   [RECORD_OPERATION] = EVENT_OPERATION,
    };
    enum record_kind kind = record_kind(record);
    uint32_t id = record_id(record);
    uint64_t ticks = record_ticks(record, origin->recent_ticks);
    if (kind >= RECORD_KINDS ||
        ticks > origin->recent_ticks + MAX_AHEAD_MS * records->out->options.ticks_per_ms)
        return false;
    struct event event = {.kind = kinds[kind], .ns = timebase_ns(&records->out->time, ticks)};
    struct record_thread details;
    struct record_usage usage;
    bool sound;
    switch (kind) {
    case RECORD_BEGIN:
    case RECORD_END:
    case RECORD_INSTANT:
        event.id =
            name_id(records->names, process, id, kind == RECORD_INSTANT ? USE_INSTANT : USE_REGION);
        event.arguments = convert_arguments(records, process, payload);
        if (payload.size && records->out->options.python_arguments)
            hide_secret_arguments(records, &event);
        if (UNLIKELY(name_is_other_regions(records->names, event.id))) {
            late_region_take(records->out, records->names, origin->thread, origin->lane, event);
            return true;
        }
        if (UNLIKELY(origin->thread->late_regions) && kind == RECORD_END && !id)
            late_regions_end_innermost(records->out, records->names, origin->thread, event.ns);
        sound = event.id || (kind == RECORD_END && !id);
        break;
    case RECORD_WHOLE:
    case RECORD_DEMOTED:
        event.id = name_id(records->names, process, id, USE_REGION);
        return kind == RECORD_WHOLE ? take_whole(records, process, origin, ticks, payload, &event)
                                    : take_demoted(records->out, process, &event);
    case RECORD_OPERATION:
        event.id = name_id(records->names, process, id, USE_REGION);
        return take_operation(records, process, payload, &event);
    case RECORD_COUNTER:
        event.id = name_id(records->names, process, id, USE_COUNTER);
        sound = event.id && ELF_ITEM(payload, 0, &event.value);
        break;
    case RECORD_DETAIL:
    case RECORD_CHARGE:
        event.arguments = convert_arguments(records, process, payload);
        event.id =
            kind == RECORD_CHARGE && id == CHARGE_TO_SAMPLE ? origin->thread->sampled_stack : 0;
        if (id == CHARGE_TO_SAMPLE)
            metrics_chart_charge(records->out, origin->thread, origin->lane, &event);
        if (id == CHARGE_TO_SAMPLE && !event.id)
            return true;
        sound = true;
        break;
    case RECORD_SAMPLE:
    case RECORD_BLOCKED:
        sound = take_stack(records, process, origin->thread, id, payload, &event);
        break;
    case RECORD_WAIT:
        if (id == PAYLOAD_THREAD_NAME) {
            python_name_thread(records->out, origin->thread, payload);
            return true;
        }
        if (id) {
            sound = python_event_take(records->out, records->names, records->stacks, process,
                                      origin->thread, id - PAYLOAD_PYTHON_EVENT, payload,
                                      &records->arguments, &event);
            break;
        }
        return waits_take(records->out, records->stacks, process, origin->thread, payload,
                          event.ns);
    case RECORD_THREAD_START:
        if ((sound = ELF_ITEM(payload, 0, &details)))
            take_thread_start(records, origin->thread, id, details, &event);
        return sound;
    case RECORD_USAGE:
        if ((sound = ELF_ITEM(payload, 0, &usage)))
            take_usage(records, process, origin->thread, id, usage, event.ns);
        return sound;
    case RECORD_SWITCH:
        if (id & SWITCH_FIBER) {
            sound = take_fiber(id, payload, &event);
            break;
        }
        take_switch(records->out, process, origin, id, ticks, &event);
        return true;
    default:
        return false;
    }
    if (sound && (kind != RECORD_BLOCKED || event.value))
        thread_emit(records->out, origin->thread, origin->lane, &event);
    return sound;
}

void records_free(struct records *records)
{
    buffer_free(&records->arguments);
    free(records);
}
