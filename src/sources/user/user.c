// The agent's side of kymo/user.h.
#include "agent/annotations.h"
#include "agent/points.h"
#include "agent/spans.h"

static NOINLINE void count_as_point(enum record_kind kind, enum name_category category,
                                    arena_ref name)
{
    if (kind == RECORD_BEGIN)
        point_region_begin(name);
    else if (kind == RECORD_END)
        point_region_end(name);
    else if (category == NAME_PROGRESS)
        point_visit(POINT_THROUGHPUT, name);
}

static ALWAYS_INLINE void emit_named(struct thread *thread, enum record_kind kind,
                                     enum name_category category, const char *text,
                                     const struct kymo_annotation *annotations, size_t count)
{
    arena_ref name = text ? name_intern_inline(category, text, 0) : 0;
    if (UNLIKELY(agent.causal))
        count_as_point(kind, category, name);
    if (UNLIKELY(agent.options.meters_regions) && kind <= RECORD_END)
        meters_charge_region(thread);
    if (UNLIKELY(text && !name)) {
        session_count(FAILURE_EVENT_DROPPED);
    } else if (UNLIKELY(annotations && count)) {
        emit_annotated(thread, kind, name, annotations, count);
    } else {
        emit_bare(thread, kind, name, ticks_now());
    }
}

static const char *or_unnamed(const char *name)
{
    return name ? name : "(null)";
}

// A region is recorded whole or not at all, whatever is stopped or started while it is open. The
// bits say which were skipped, so that regions deeper than they reach count as recorded.
static NOINLINE void begin_slowly(const char *name, const struct kymo_annotation *annotations,
                                  size_t count)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    bool recording = thread_is_recording(thread);
    thread->regions_skipped = thread->regions_skipped << 1 | !recording;
    if (recording)
        emit_named(thread, RECORD_BEGIN, NAME_USER, or_unnamed(name), annotations, count);
}

static NOINLINE void end_slowly(const char *name, const struct kymo_annotation *annotations,
                                size_t count)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    bool skipped = thread->regions_skipped & 1;
    thread->regions_skipped >>= 1;
    if (!skipped)
        emit_named(thread, RECORD_END, NAME_USER, name, annotations, count);
}

// The common case calls nothing, and so saves no register. False if this is not it.
static ALWAYS_INLINE bool emit_quickly(enum record_kind kind, const char *text)
{
    struct lane *lane = &this_lanes->lane[0];
    struct thread *thread = this_lanes->thread;
    arena_ref name = name_of_literal(text);
    if (UNLIKELY(!name || !thread || lane->owner_sp || thread->regions_skipped ||
                 (kind == RECORD_BEGIN && !thread_is_recording(thread))))
        return false;
    lane->owner_sp = cpu_stack_pointer();
    SIGNAL_FENCE();
    int64_t left = lane->left;
    if (UNLIKELY(!left)) {
        lane->owner_sp = 0;
        return false;
    }
    struct block_tail *tail = lane->tail;
    record_store_bare((char *)tail + left, kind, name, cpu_cycles());
    lane_commit_at(lane, tail, left + (int64_t)RECORD_BYTES);
    return true;
}

static void user_begin(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    if (count || !emit_quickly(RECORD_BEGIN, name))
        begin_slowly(name, annotations, count);
}

static void user_end(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    if (count || !emit_quickly(RECORD_END, name))
        end_slowly(name, annotations, count);
}

static void user_instant(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        emit_named(thread, RECORD_INSTANT, NAME_USER, or_unnamed(name), annotations, count);
}

static void user_progress(const char *name)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        emit_named(thread, RECORD_INSTANT, NAME_PROGRESS, or_unnamed(name), NULL, 0);
}

static void user_latency(const char *name, int is_end)
{
    if (!agent.causal || !thread_if_recording())
        return;
    arena_ref ref = name_intern(NAME_PROGRESS, or_unnamed(name));
    is_end ? point_visit(POINT_REQUESTS, ref) : point_arrive(ref);
}

static void user_counter(const char *name, const double *value)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        record_emit(thread, RECORD_COUNTER, name_intern(NAME_USER, or_unnamed(name)), value,
                    sizeof *value);
}

static void user_link(uint64_t id, int is_end)
{
    struct thread *thread = thread_if_recording();
    if (!thread)
        return;
    struct arguments arguments = {0};
    ADD_ARGUMENT(&arguments, "link", is_end ? ARGUMENT_LINK_TO : ARGUMENT_LINK_FROM, id);
    emit(thread, RECORD_DETAIL, 0, &arguments);
}

static void user_set_recording(int on, int whole_process)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    *(whole_process ? &agent.stopped : &thread->stopped) = !on;
    if (whole_process)
        STORE(arena_header(&agent.session->arena)->stopped_since_ticks, on ? 0 : ticks_now());
    record_emit(thread, RECORD_SWITCH, (on ? SWITCH_ON : 0) | (whole_process ? SWITCH_PROCESS : 0),
                NULL, 0);
}

__attribute__((visibility("default"))) const struct kymo_api kymo_api = {
    .size = sizeof kymo_api,
    .begin = user_begin,
    .end = user_end,
    .instant = user_instant,
    .counter = user_counter,
    .progress = user_progress,
    .link = user_link,
    .set_recording = user_set_recording,
    .latency = user_latency,
};
