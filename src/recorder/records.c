#include "recorder/records.h"

#include "capture/operation.h"
#include "recorder/experiments.h"
#include "recorder/file_totals.h"
#include "recorder/metrics.h"
#include "recorder/processes.h"
#include "recorder/queues.h"
#include "recorder/stacks.h"
#include "recorder/watcher.h"
#include "recorder/wire_names.h"

static struct bytes append_arguments(struct recorder *recorder, struct process *process,
                                     struct bytes payload)
{
    for (struct cursor in = cursor_over(payload); cursor_left(&in);) {
        struct record_argument wire;
        if (cursor_left(&in) < sizeof wire)
            break;
        memcpy(&wire, in.at, sizeof wire);
        in.at += sizeof wire;
        struct argument argument = {name_id(recorder, process, wire.name, USE_STRING), wire.type,
                                    wire.value};
        if (wire.type == ARGUMENT_STRING) {
            argument.text = cursor_bytes(&in, wire.value);
            cursor_bytes(&in, -wire.value % 8);
        } else if (wire.type == ARGUMENT_NAME) {
            argument.value = name_id(recorder, process, (arena_ref)wire.value, USE_STRING);
        } else if (wire.type == ARGUMENT_TICKS) {
            argument.type = ARGUMENT_KEY;
            argument.value = ticks_scaled(wire.value, recorder->time.latest.slope);
        }
        if (argument.name && argument.type < ARGUMENT_TYPES && !in.failed)
            argument_write(&recorder->arguments, &argument);
    }
    return buffer_bytes(&recorder->arguments);
}

static struct bytes convert_arguments(struct recorder *recorder, struct process *process,
                                      struct bytes payload)
{
    recorder->arguments.count = 0;
    return append_arguments(recorder, process, payload);
}

static bool take_operation(struct recorder *recorder, struct process *process, struct bytes payload,
                           struct event *event)
{
    struct record_operation header;
    if (!event->id || !ELF_ITEM(payload, 0, &header) || header.kind >= OPERATION_KINDS)
        return false;
    struct stream *stream = queue_stream(recorder, process, &header);
    // A stream cannot go back in time, and the start is coded against the time that it takes.
    event->ns = MAX(event->ns, stream->encoder.last_ns);
    recorder->arguments.count = 0;
    operation_write(&recorder->arguments,
                    &(struct operation){header.kind, header.id,
                                        timebase_ns(&recorder->time, header.launch_ticks) +
                                            (uint64_t)header.delay_ns,
                                        header.duration_ns,
                                        header.id ? (uint64_t)header.delay_ns : 0,
                                        queue_launcher(process, header.launcher_tid)},
                    event->ns);
    event->arguments = append_arguments(
        recorder, process,
        (struct bytes){payload.data + sizeof header, payload.size - sizeof header});
    stream_emit(&recorder->writer, stream, event);
    return true;
}

// In a stream of its own: different threads' records are not read in the order of time.
static void process_emit_at_any_time(struct recorder *recorder, struct process *process,
                                     const struct event *event)
{
    struct stream *stream = stream_open(process_track(recorder, process));
    stream_emit(&recorder->writer, stream, event);
    stream_release(stream);
}

static bool has_unwanted_path(struct recorder *recorder, struct bytes arguments)
{
    struct argument first;
    struct cursor in = cursor_over(arguments);
    return argument_read(&in, &first) && first.type == ARGUMENT_NAME &&
           !file_is_wanted(recorder, first.value);
}

static bool take_whole(struct recorder *recorder, struct process *process,
                       const struct record_origin *origin, uint64_t ticks, struct bytes payload,
                       struct event *event)
{
    struct record_argument length;
    if (!event->id || !ELF_ITEM(payload, 0, &length) || length.value > origin->recent_ticks)
        return false;
    event->arguments = convert_arguments(
        recorder, process,
        (struct bytes){payload.data + sizeof length, payload.size - sizeof length});
    if (has_unwanted_path(recorder, event->arguments))
        return true;
    thread_emit(recorder, origin->thread, origin->lane, event);
    thread_emit(recorder, origin->thread, origin->lane,
                &(struct event){EVENT_END, event->id,
                                .ns = timebase_ns(&recorder->time, ticks + length.value)});
    return true;
}

static bool take_demoted(struct recorder *recorder, struct process *process,
                         const struct event *event)
{
    if (!event->id)
        return false;
    function_edit(recorder->catalog, event->id)->demoted = 1;
    process_emit_at_any_time(recorder, process, event);
    return true;
}

static bool take_stack(struct recorder *recorder, struct process *process,
                       struct traced_thread *thread, uint32_t flags, struct bytes payload,
                       struct event *event)
{
    const struct record_stack *stack = (const struct record_stack *)payload.data;
    if (payload.size < sizeof *stack)
        return false;
    event->value = stack->weight_ns;
    event->detail = flags & STACK_CUT;
    event->id = stack_intern(recorder, process, stack->addresses,
                             (payload.size - sizeof *stack) / sizeof(uint64_t), flags);
    experiments_take_stack(recorder, event->id, event->value);
    if (event->kind == EVENT_BLOCKED)
        watcher_reconcile(recorder, thread, event);
    else
        thread->sampled_stack = event->id;
    return true;
}

static void take_thread_start(struct recorder *recorder, struct traced_thread *thread,
                              arena_ref seat, struct record_thread details, struct event *event)
{
    thread->seat = seat;
    recorder->first_start_ns = recorder->first_start_ns ? recorder->first_start_ns : event->ns;
    thread->watched_ns = thread->last_ns = thread->blocked_until_ns = event->ns;
    if (thread->replaces_image) {
        thread_emit(recorder, thread, 0,
                    &(struct event){.kind = EVENT_CLOSE,
                                    .ns = event->ns,
                                    .sp = details.stack_high,
                                    .value = details.stack_high - details.stack_low});
        return;
    }
    struct track_item *track = track_edit(recorder->catalog, thread->track);
    track->start_ns = event->ns;
    track->stack_low = details.stack_low;
    track->stack_high = details.stack_high;
    recorder->writer.events++;
}

static void take_usage(struct recorder *recorder, struct process *process,
                       struct traced_thread *thread, enum usage_scope scope,
                       struct record_usage usage, uint64_t ns)
{
    usage.name[sizeof usage.name - 1] = '\0';
    thread->last_ns = MAX(thread->last_ns, ns);
    recorder->writer.events++;
    if (scope == USAGE_THREAD_BEFORE || scope == USAGE_PROCESS_BEFORE) {
        metrics_take_earlier_usage(
            recorder, scope == USAGE_THREAD_BEFORE ? thread->track : process->track, &usage);
    } else if (scope == USAGE_PROCESS_END) {
        process->exit_ns = ns;
        if (process->pid == recorder->recording->root_pid || !recorder->recording->root_pid)
            recorder->last_exit_ns = MAX(recorder->last_exit_ns, ns);
        metrics_take_process_usage(recorder, process, &usage, ns);
    } else {
        thread->has_left = true;
        metrics_take_thread_usage(recorder, process, thread, &usage, ns);
    }
}

static void take_switch(struct recorder *recorder, struct process *process,
                        const struct record_origin *origin, uint32_t flags, uint64_t ticks,
                        struct event *event)
{
    event->detail = flags & SWITCH_ON;
    fact_set(recorder->catalog, FACT_EVER_STOPPED, 1);
    if (flags & SWITCH_PROCESS) {
        process_emit_at_any_time(recorder, process, event);
    } else {
        origin->thread->stopped_since_ticks = event->detail ? 0 : ticks;
        thread_emit(recorder, origin->thread, origin->lane, event);
    }
}

bool record_take(struct recorder *recorder, struct process *process,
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
        ticks > origin->recent_ticks + 60000 * recorder->options.ticks_per_ms)
        return false;
    struct event event = {.kind = kinds[kind], .ns = timebase_ns(&recorder->time, ticks)};
    struct record_thread details;
    struct record_usage usage;
    bool sound;
    switch (kind) {
    case RECORD_BEGIN:
    case RECORD_END:
    case RECORD_INSTANT:
        event.id =
            name_id(recorder, process, id, kind == RECORD_INSTANT ? USE_INSTANT : USE_REGION);
        event.arguments = convert_arguments(recorder, process, payload);
        sound = event.id || (kind == RECORD_END && !id);
        break;
    case RECORD_WHOLE:
    case RECORD_DEMOTED:
        event.id = name_id(recorder, process, id, USE_REGION);
        return kind == RECORD_WHOLE ? take_whole(recorder, process, origin, ticks, payload, &event)
                                    : take_demoted(recorder, process, &event);
    case RECORD_OPERATION:
        event.id = name_id(recorder, process, id, USE_REGION);
        return take_operation(recorder, process, payload, &event);
    case RECORD_COUNTER:
        event.id = name_id(recorder, process, id, USE_COUNTER);
        sound = event.id && ELF_ITEM(payload, 0, &event.value);
        break;
    case RECORD_DETAIL:
    case RECORD_CHARGE:
        event.arguments = convert_arguments(recorder, process, payload);
        event.id =
            kind == RECORD_CHARGE && id == CHARGE_TO_SAMPLE ? origin->thread->sampled_stack : 0;
        if (id == CHARGE_TO_SAMPLE)
            metrics_chart_gains(recorder, origin->thread, origin->lane, &event);
        if (id == CHARGE_TO_SAMPLE && !event.id)
            return true;
        sound = true;
        break;
    case RECORD_SAMPLE:
    case RECORD_BLOCKED:
        sound = take_stack(recorder, process, origin->thread, id, payload, &event);
        break;
    case RECORD_THREAD_START:
        if ((sound = ELF_ITEM(payload, 0, &details)))
            take_thread_start(recorder, origin->thread, id, details, &event);
        return sound;
    case RECORD_USAGE:
        if ((sound = ELF_ITEM(payload, 0, &usage)))
            take_usage(recorder, process, origin->thread, id, usage, event.ns);
        return sound;
    case RECORD_SWITCH:
        take_switch(recorder, process, origin, id, ticks, &event);
        return true;
    default:
        return false;
    }
    if (sound && (kind != RECORD_BLOCKED || event.value))
        thread_emit(recorder, origin->thread, origin->lane, &event);
    return sound;
}
