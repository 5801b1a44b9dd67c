#include "agent/events/spans.h"

#include "agent/events/tally.h"
#include "agent/state.h"

// Eight cache lines: some records ahead, so that the line has arrived when it is written.
#define PREFETCH_BYTES 512
#define MAX_OPEN_SPANS 64u

struct open_spans {
    unsigned count; // may exceed the room
    struct {
        struct span span;
        unsigned kind;
    } items[MAX_OPEN_SPANS];
};

THREAD_STATE(struct open_spans, open_spans_of);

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
    if (!name || !calls_are_followed())
        return (struct span){0};
    notify_slice_boundary(thread);
    uint64_t ticks = ticks_now();
    struct span span = {.name = name,
                        .sliced = !thread_is_recording(thread) ||
                                  slice_is_affordable(thread, ticks) || arguments,
                        .start_ticks = ticks};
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

void span_push(struct thread *thread, unsigned kind, arena_ref name,
               const struct arguments *arguments)
{
    struct open_spans *open = open_spans_of(thread);
    if (!open)
        return;
    if (open->count < MAX_OPEN_SPANS) {
        open->items[open->count].span = span_begin(thread, name, arguments);
        open->items[open->count].kind = kind;
    } else if (name && thread_is_recording(thread)) {
        // A span that is too deep is only counted. Its time goes to the spans around it.
        tally_add(tally_for(TALLY_CALLS, name, 0), CALLS_COUNT, 1);
    }
    open->count++;
    NOTIFY(span_pushed, thread, kind, name);
}

bool span_pop(struct thread *thread, unsigned kind)
{
    struct open_spans *open = open_spans_of(thread);
    if (!open)
        return false;
    if (open->count > MAX_OPEN_SPANS)
        return open->count--;
    unsigned depth = open->count;
    while (depth && open->items[depth - 1].kind != kind)
        depth--;
    if (!depth)
        return false;
    struct span span = open->items[depth - 1].span;
    while (kind < SPAN_MARKER && open->count > depth)
        span_end(thread, open->items[--open->count].span, NULL);
    for (open->count--; depth <= open->count; depth++)
        memcpy(&open->items[depth - 1], &open->items[depth], sizeof *open->items);
    span_end(thread, span, NULL);
    NOTIFY(span_popped, thread, kind, span.name);
    return true;
}

unsigned span_innermost_kind(struct thread *thread)
{
    const struct open_spans *open = open_spans_of(thread);
    return open && open->count ? open->items[MIN(open->count, MAX_OPEN_SPANS) - 1].kind : 0;
}
