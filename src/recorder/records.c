#include "recorder/records.h"

#include "recorder/metrics.h"
#include "recorder/processes.h"
#include "recorder/stacks.h"
#include "recorder/watcher.h"

enum name_use { USE_STRING, USE_REGION, USE_INSTANT, USE_COUNTER };

static uint32_t counter_named(struct recorder *recorder, struct process *process, const char *text)
{
    uint32_t name = catalog_string(recorder->catalog, text),
             counter = (uint32_t)map_get(&process->user_counters, name);
    if (!counter) {
        counter = counter_add(
            recorder->catalog,
            (struct counter_item){.track = process_track(recorder, process), .name = name});
        map_put(&process->user_counters, name, counter);
    }
    return counter;
}

static NOINLINE uint32_t define_name(struct recorder *recorder, struct process *process,
                                     arena_ref ref, enum name_use use)
{
    struct arena_view *arena = &process->space.arena;
    const struct wire_name *shared = arena_at(arena, ref, sizeof *shared);
    struct wire_name name = shared ? *shared : (struct wire_name){0};
    if (!shared || name.size > WIRE_NAME_MAX_BYTES ||
        !arena_at(arena, ref, sizeof name + name.size))
        return 0;
    SCOPED_MEMORY char *text =
        name.size ? text_copy_part(shared->text, name.size) : text_copy("(empty)");
    enum function_kind kind = use == USE_REGION                ? FUNCTION_REGION
                              : name.category == NAME_PROGRESS ? FUNCTION_PROGRESS
                                                               : FUNCTION_INSTANT;
    uint32_t id = use == USE_STRING    ? catalog_string(recorder->catalog, text)
                  : use == USE_COUNTER ? counter_named(recorder, process, text)
                                       : catalog_function(recorder->catalog, text, 0, kind);
    if (id)
        map_put(&process->space.names, key_pair(use, ref), id);
    return id;
}

static uint32_t name_id(struct recorder *recorder, struct process *process, arena_ref ref,
                        enum name_use use)
{
    uint32_t id = (uint32_t)map_get(&process->space.names, key_pair(use, ref));
    return id || !ref ? id : define_name(recorder, process, ref, use);
}

_Static_assert((int)WIRE_STRING == (int)ARGUMENT_STRING && (int)WIRE_INT == (int)ARGUMENT_INT,
               "the same order");

static struct bytes convert_arguments(struct recorder *recorder, struct process *process,
                                      struct bytes payload)
{
    recorder->arguments.count = 0;
    for (struct cursor in = cursor_over(payload); cursor_left(&in);) {
        struct argument argument = {
            .name = name_id(recorder, process, (arena_ref)cursor_fixed(&in, 4), USE_STRING)};
        argument.type = cursor_fixed(&in, 4);
        argument.value = cursor_fixed(&in, 8);
        if (argument.type == WIRE_STRING) {
            argument.text = cursor_bytes(&in, argument.value);
            cursor_bytes(&in, -argument.value % 8);
        }
        if (argument.name && argument.type < WIRE_TYPES && !in.failed)
            argument_write(&recorder->arguments, &argument);
    }
    return buffer_bytes(&recorder->arguments);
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
    if (event->kind == EVENT_BLOCKED)
        watcher_reconcile(recorder, thread, event);
    return true;
}

static void take_thread_start(struct recorder *recorder, struct traced_thread *thread,
                              arena_ref seat, struct record_thread details, struct event *event)
{
    thread->seat = seat;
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
    if (scope == USAGE_PROCESS_END) {
        process->exit_ns = ns;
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
        // A stream of its own: threads' switches are not read in the order of time.
        struct stream *stream = stream_open(process_track(recorder, process));
        stream_emit(&recorder->writer, stream, event);
        stream_release(stream);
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
        [RECORD_LINK] = EVENT_LINK,       [RECORD_SAMPLE] = EVENT_SAMPLE,
        [RECORD_BLOCKED] = EVENT_BLOCKED, [RECORD_SWITCH] = EVENT_SWITCH,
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
    case RECORD_COUNTER:
        event.id = name_id(recorder, process, id, USE_COUNTER);
        sound = event.id && ELF_ITEM(payload, 0, &event.value);
        break;
    case RECORD_LINK:
        event.detail = id;
        sound = ELF_ITEM(payload, 0, &event.value);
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
