#include "agent/spans.h"

#include "agent/delays.h"
#include "agent/points.h"
#include "agent/tally.h"

#define PREFETCH_BYTES 512
#define MAX_OPEN_SPANS 64u

struct open_spans {
    unsigned count; // may exceed the room
    struct {
        struct span span;
        unsigned kind;
    } items[MAX_OPEN_SPANS];
};

void lane_emit(struct thread *thread, struct lane *lane, enum record_kind kind, arena_ref name,
               const struct arguments *arguments, uint64_t ticks)
{
    _Static_assert(sizeof(struct record_argument) == RECORD_BYTES, "no padding is needed");
    size_t count = arguments ? arguments->count : 0, bytes = (1 + count) * RECORD_BYTES;
    struct record *record = lane_reserve(thread, lane, bytes);
    if (!record)
        return;
    // The recorder has read these lines last, so they are in another processor's cache.
    __builtin_prefetch((char *)record + PREFETCH_BYTES, 1);
    *record = record_make(kind, name, count * RECORD_BYTES, ticks);
    for (size_t i = 0; i < count; i++)
        ((struct record_argument *)(record + 1))[i] = arguments->items[i];
    lane_commit(lane, bytes);
}

void emit_at(struct thread *thread, enum record_kind kind, arena_ref name,
             const struct arguments *arguments, uint64_t ticks)
{
    struct lane *lane = lane_claim(thread);
    if (lane)
        lane_emit(thread, lane, kind, name, arguments, ticks);
}

struct span span_begin(struct thread *thread, arena_ref name, const struct arguments *arguments)
{
    if (!name || !thread_is_recording(thread))
        return (struct span){0};
    if (UNLIKELY(agent.options.meters_regions))
        meters_charge_region(thread);
    uint64_t ticks = ticks_now();
    struct span span = {name, slice_is_affordable(thread, ticks) || arguments, ticks};
    if (span.sliced)
        emit_at(thread, RECORD_BEGIN, name, arguments, ticks);
    return span;
}

void span_end(struct thread *thread, struct span span, const struct arguments *arguments)
{
    if (!span.name || !thread || span.start_ticks < agent.joined_ticks)
        return;
    if (span.sliced) {
        emit(thread, RECORD_END, span.name, arguments);
        return;
    }
    struct wire_tally *tally = tally_for(TALLY_CALLS, span.name, 0);
    tally_add(tally, CALLS_TIME, ticks_now() - span.start_ticks);
    tally_add(tally, CALLS_COUNT, 1);
}

// A runtime's barrier is a wait, but not the tasks that a thread runs inside it.
static void pass_boundary(struct thread *thread, uint64_t site)
{
    delays_wait_end(site);
    if (span_innermost_kind(thread) == SPAN_SYNCHRONIZATION)
        delays_wait_begin();
    else
        delays_pass(site);
}

void span_push(struct thread *thread, unsigned kind, arena_ref name,
               const struct arguments *arguments)
{
    struct open_spans *open = THREAD_STATE(thread, STATE_SPANS, struct open_spans);
    if (!open)
        return;
    if (open->count < MAX_OPEN_SPANS) {
        open->items[open->count].span = span_begin(thread, name, arguments);
        open->items[open->count].kind = kind;
    } else if (name && thread_is_recording(thread)) {
        // Its time is in that of those around it.
        tally_add(tally_for(TALLY_CALLS, name, 0), CALLS_COUNT, 1);
    }
    open->count++;
    if (UNLIKELY(agent.causal))
        pass_boundary(thread, (uint64_t)kind << 32 | name);
}

bool span_pop(struct thread *thread, unsigned kind)
{
    struct open_spans *open = THREAD_STATE(thread, STATE_SPANS, struct open_spans);
    if (!open)
        return false;
    if (open->count > MAX_OPEN_SPANS)
        return open->count--;
    unsigned depth = open->count;
    while (depth && open->items[depth - 1].kind != kind)
        depth--;
    while (depth && open->count >= depth)
        span_end(thread, open->items[--open->count].span, NULL);
    if (UNLIKELY(agent.causal) && depth) {
        arena_ref name = open->items[depth - 1].span.name;
        pass_boundary(thread, name);
        if (name && (kind == SPAN_REGION || kind == SPAN_KERNEL))
            point_visit(POINT_AUTOMATIC, name);
    }
    return depth;
}

unsigned span_innermost_kind(struct thread *thread)
{
    const struct open_spans *open = THREAD_STATE(thread, STATE_SPANS, struct open_spans);
    return open && open->count ? open->items[MIN(open->count, MAX_OPEN_SPANS) - 1].kind : 0;
}
