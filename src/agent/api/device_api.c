#include "agent/api/device_api.h"

#include "agent/events/known_stacks.h"
#include "agent/events/recording.h"
#include "agent/events/spans.h"
#include "agent/events/tally.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"

struct open_ranges {
    uint32_t spinlock;
    struct word_map by_id;
};

PROCESS_STATE(struct open_ranges, process_ranges);

THREAD_STATE(struct thread_launches, launches_of);

struct open_range {
    uint64_t start_ticks;
    arena_ref name;
};

// `header` comes before the arguments.
static void emit_list(struct thread *thread, enum record_kind kind, arena_ref name, uint64_t ticks,
                      struct bytes header, struct source_arguments arguments)
{
    size_t count = MIN(arguments.count, MAX_SOURCE_ARGUMENTS),
           payload_bytes = header.size + count * sizeof(struct record_argument);
    struct lane *lane = lane_claim(thread);
    struct record *record =
        lane ? lane_reserve(thread, lane, record_bytes_for(payload_bytes)) : NULL;
    if (!record)
        return;
    *record = record_make(kind, name, payload_bytes, ticks);
    memcpy(record + 1, header.data, header.size);
    struct record_argument *items = (struct record_argument *)((char *)(record + 1) + header.size);
    for (size_t i = 0; i < count; i++) {
        const struct source_argument *argument = &arguments.items[i];
        items[i] = (struct record_argument){
            .name = name_intern(NAME_PLAIN, argument->name),
            .type = argument->type,
            .value = argument->type == ARGUMENT_NAME
                         ? name_intern(NAME_PLAIN, (const char *)argument->value)
                         : argument->value};
    }
    lane_commit(lane, record_bytes_for(payload_bytes));
}

struct source_call kymo_source_begin(enum name_category category, const char *text, bool must_slice,
                                     struct source_arguments arguments)
{
    struct thread *thread = thread_if_recording();
    arena_ref name = thread ? name_intern(category, text) : 0;
    if (!name)
        return (struct source_call){.start_ticks = ticks_now()};
    if (!must_slice && !arguments.count) {
        struct span span = span_begin(thread, name, NULL);
        return (struct source_call){.name = span.name,
                                    .is_sliced = span.sliced,
                                    .tid = thread->tid,
                                    .start_ticks = span.start_ticks};
    }
    struct source_call call = {
        .name = name, .is_sliced = true, .tid = thread->tid, .start_ticks = ticks_now()};
    emit_list(thread, RECORD_BEGIN, name, call.start_ticks, (struct bytes){0}, arguments);
    for (size_t i = 0; i < arguments.count; i++) {
        struct thread_launches *launches =
            arguments.items[i].type == ARGUMENT_SUBMITS ? launches_of(thread) : NULL;
        if (launches)
            *launches = (struct thread_launches){.count = launches->count + 1,
                                                 .last_id = arguments.items[i].value};
    }
    return call;
}

struct thread_launches device_launches(void)
{
    const struct thread_launches *launches =
        thread_recorded() ? launches_of(thread_recorded()) : NULL;
    return launches ? *launches : (struct thread_launches){0};
}

void kymo_source_end(struct source_call call, struct source_arguments arguments)
{
    struct thread *thread = thread_recorded();
    if (thread && call.is_sliced && arguments.count && call.start_ticks >= agent.joined_ticks)
        emit_list(thread, RECORD_END, call.name, ticks_now(), (struct bytes){0}, arguments);
    else
        span_end(thread,
                 (struct span){
                     .name = call.name, .sliced = call.is_sliced, .start_ticks = call.start_ticks},
                 NULL);
}

void kymo_source_mark(enum name_category category, const char *name,
                      struct source_arguments arguments)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        emit_list(thread, RECORD_INSTANT, name_intern(category, name), ticks_now(),
                  (struct bytes){0}, arguments);
}

static source_tally tally_handle(const struct wire_tally *tally)
{
    return tally && tally->self ? (uint64_t)agent.generation << 32 | tally->self : 0;
}

// NULL if it is of an earlier session.
static struct wire_tally *tally_at_handle(source_tally handle)
{
    return handle && thread_current() && handle >> 32 == agent.generation
               ? arena_at(&agent.session->arena, (arena_ref)handle, sizeof(struct wire_tally))
               : NULL;
}

source_tally kymo_source_site(uint64_t hint)
{
    struct thread *thread = thread_current();
    return thread ? tally_handle(known_stack(thread, hint)) : 0;
}

source_tally kymo_source_tally(enum tally_kind kind, const char *name, uint64_t subject,
                               source_tally site)
{
    const struct wire_tally *stack = tally_at_handle(site);
    if (!thread_current() || (site && !stack))
        return 0;
    return tally_handle(
        tally_find((struct tally_key){.subject = subject,
                                      .name = name_intern(NAME_PLAIN, name),
                                      .kind = (uint16_t)kind,
                                      .frame_count = stack ? stack->key.frame_count : 0},
                   stack ? stack->values + TALLY_VALUES : NULL));
}

uint64_t kymo_source_add(source_tally handle, unsigned index, uint64_t amount)
{
    struct wire_tally *tally = tally_at_handle(handle);
    if (!tally)
        return 0;
    uint64_t value = FETCH_ADD(tally->values[index], amount) + amount;
    tally_changed(tally);
    return value;
}

void kymo_source_raise(source_tally handle, unsigned index, uint64_t least)
{
    struct wire_tally *tally = tally_at_handle(handle);
    if (!tally)
        return;
    for (uint64_t value = LOAD(tally->values[index]);
         value < least && !COMPARE_SWAP(tally->values[index], value, least);) {
    }
    tally_changed(tally);
}

static void emit_operation(struct thread *thread, arena_ref name,
                           const struct source_operation *operation,
                           struct source_arguments arguments)
{
    struct record_operation header = {
        .id = operation->id,
        .launch_ticks = operation->launch_ticks,
        .delay_ns = operation->delay_ns,
        .duration_ns = operation->duration_ns,
        .api = name_intern(NAME_PLAIN, operation->api),
        .device = name_intern(NAME_PLAIN, operation->device),
        .queue = name_intern(NAME_PLAIN, operation->queue),
        .device_id = operation->device_id ? name_intern(NAME_PLAIN, operation->device_id) : 0,
        .site = tally_at_handle(operation->site) ? (arena_ref)operation->site : 0,
        .kind = operation->kind,
        .flags = operation->flags,
        .launcher_tid = operation->launcher_tid};
    emit_list(thread, RECORD_OPERATION, name, ticks_now(),
              (struct bytes){(const uint8_t *)&header, sizeof header}, arguments);
}

// An operation with an id was launched while recording was on, and is recorded in any case.
void kymo_source_operation(const struct source_operation *operation,
                           struct source_arguments arguments)
{
    struct thread *thread = operation->id ? thread_current() : thread_if_recording();
    if (thread)
        emit_operation(thread, name_intern(NAME_OPERATION, operation->name), operation, arguments);
}

void kymo_source_expect(int change)
{
    if (thread_current())
        FETCH_ADD(arena_header(&agent.session->arena)->operations_due, change);
}

void kymo_source_lose(enum failure failure, uint64_t count)
{
    if (thread_current())
        FETCH_ADD(arena_header(&agent.session->arena)->failures[failure], count);
}

bool kymo_source_is_recording(void)
{
    return thread_if_recording();
}

void kymo_source_request_recording(bool on)
{
    if (agent.options.profiler_api && on == agent.stopped)
        recording_switch(on, true);
}

uint64_t kymo_source_ticks(void)
{
    return ticks_now();
}

void kymo_source_range_begin(uint64_t id, const char *name)
{
    struct open_ranges *ranges = thread_if_recording() ? process_ranges() : NULL;
    if (!ranges)
        return;
    struct open_range range = {.start_ticks = ticks_now(),
                               .name = name_intern(NAME_OPERATION, name)};
    spinlock_acquire(&ranges->spinlock);
    struct open_range *place = word_map_add(&ranges->by_id, id, sizeof range);
    if (place)
        *place = range;
    spinlock_release(&ranges->spinlock);
}

void kymo_source_range_end(uint64_t id)
{
    struct thread *thread = thread_current();
    struct open_ranges *ranges = thread ? process_ranges() : NULL;
    if (!ranges)
        return;
    spinlock_acquire(&ranges->spinlock);
    struct open_range *place = word_map_find(&ranges->by_id, id),
                      range = place ? *place : (struct open_range){0};
    if (place)
        word_map_remove(&ranges->by_id, place);
    spinlock_release(&ranges->spinlock);
    if (range.name)
        emit_operation(
            thread, range.name,
            &(struct source_operation){.kind = OPERATION_RANGE,
                                       .api = "marker",
                                       .device = "host",
                                       .queue = "ranges",
                                       .launch_ticks = range.start_ticks,
                                       .duration_ns = ticks_to_ns(ticks_now() - range.start_ticks)},
            (struct source_arguments){0});
}
