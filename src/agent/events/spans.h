// How sources put slices with arguments on the calling thread's timeline.
#pragma once
#include "agent/events/lane.h"
#include "agent/events/names.h"
#include "agent/events/span_kind.h"
#include "agent/notifiers.h"
#include "agent/patching/hook.h"

#define MAX_ARGUMENTS 24

// Only `count` needs to be set before use.
struct arguments {
    unsigned count;
    struct record_argument items[MAX_ARGUMENTS];
};

static ALWAYS_INLINE void arguments_add(struct arguments *arguments, arena_ref name, unsigned type,
                                        uint64_t value)
{
    if (LIKELY(arguments->count < MAX_ARGUMENTS))
        arguments->items[arguments->count++] =
            (struct record_argument){.name = name, .type = type, .value = value};
}

#define ADD_ARGUMENT(arguments, name, type, value) \
    arguments_add(arguments, CONSTANT_NAME(NAME_PLAIN, name), type, (uint64_t)(value))

static ALWAYS_INLINE arena_ref hook_name(struct hook *hook, enum name_category category)
{
    return cached_name_get(&hook->cached_name, category, hook->name, hook->address);
}

// In a lane that has been claimed, or in the sampler's.
void lane_emit(struct thread *thread, struct lane *lane, enum record_kind kind, arena_ref name,
               const struct arguments *arguments, uint64_t ticks);
// `arguments` may be NULL.
void emit_at(struct thread *thread, enum record_kind kind, arena_ref name,
             const struct arguments *arguments, uint64_t ticks);

// The same without arguments, for the hottest paths.
static ALWAYS_INLINE void emit_bare(struct thread *thread, enum record_kind kind, arena_ref name,
                                    uint64_t ticks)
{
    struct lane *lane = lane_claim(thread);
    struct record *record = lane ? lane_reserve(thread, lane, RECORD_BYTES) : NULL;
    if (!record)
        return;
    record_store_bare(record, kind, name, ticks);
    lane_commit(lane, RECORD_BYTES);
}

// Gives the time that it was stamped with.
static ALWAYS_INLINE uint64_t emit(struct thread *thread, enum record_kind kind, arena_ref name,
                                   const struct arguments *arguments)
{
    if (HAS_NOTIFIER(slice_boundary) && kind <= RECORD_END)
        notify_slice_boundary_slowly(thread);
    uint64_t ticks = ticks_now();
    emit_at(thread, kind, name, arguments, ticks);
    return ticks;
}

// A thread may record this many slices ahead of its rate, so that short runs lose none.
#define SLICE_BURST 20000

// Slices get a quarter of the overhead cap. Samples, waits and the hooks themselves need the rest.
#define CAPS_PER_SLICES_SHARE 4
// The summary and the exports read each slice again, at three times the price of recording it.
#define PRICES_WITH_RESULTS 4

static ALWAYS_INLINE uint64_t slice_period_ticks(void)
{
    return agent.options.slice_price_ticks * PRICES_WITH_RESULTS * CAPS_PER_SLICES_SHARE;
}

// Whether the overhead cap leaves room for one more slice on this thread.
// It is a token bucket: each slice takes that period of the thread's time to refill.
static ALWAYS_INLINE bool slice_is_affordable(struct thread *thread, uint64_t now_ticks)
{
    uint64_t price = slice_period_ticks(), paid = MAX(thread->slices_paid_ticks, now_ticks);
    if (paid - now_ticks > SLICE_BURST * price)
        return false;
    thread->slices_paid_ticks = price ? paid + price : 0;
    return true;
}

// A slice that is only counted when slices come faster than the overhead cap allows.
struct span {
    arena_ref name; // 0 if it began after the last window
    bool sliced;
    uint64_t start_ticks;
};

// A span with arguments is always sliced.
struct span span_begin(struct thread *thread, arena_ref name, const struct arguments *arguments);
// `thread` may be NULL, or another than at the beginning: the call may have forked.
void span_end(struct thread *thread, struct span span, const struct arguments *arguments);

// For runtimes that report beginnings and ends apart. The end is that of the innermost span with
// the same `kind` and, unless it is a marker, of those inside it; false if there is none.
void span_push(struct thread *thread, unsigned kind, arena_ref name,
               const struct arguments *arguments);
bool span_pop(struct thread *thread, unsigned kind);
// 0 if none is open.
unsigned span_innermost_kind(struct thread *thread);
