// The open slices of one track, and those of stacks that wait. Only the parts of nesting, and the
// inner loop of the accumulator, use this.
#pragma once
#include "capture/nesting.h"

typedef VEC(struct slice) slice_vec;

struct track_nesting {
    uint32_t id, process;
    const struct track_nesting *parent; // NULL for the system
    uint64_t stack_low, stack_high;
    slice_vec open;
    struct moment now;
    uint64_t cost_owed_ps;
    uint32_t awaited_name;                  // of the function that the innermost one has jumped to
    bool is_hidden;                         // recording is off, so the sink is told nothing
    bool stopped;                           // by this track's own switch
    uint64_t stopped_ns;                    // when that last happened with STOPPED_WITHOUT_CALLS
    bool has_suspended, has_unmatched_exit; // at any time; see struct stack_switches
    uint64_t first_fiber; // the stack that the thread had before it switched to another
    size_t fiber_base;    // how many open slices belong to the thread, and to none of its fibers
};

struct suspended {
    slice_vec frames; // innermost first
    uint64_t since_ns;
};

static const struct bytes no_arguments;

static inline void open_piece(struct nesting *nesting, struct track_nesting *track, size_t index,
                              struct bytes arguments)
{
    struct slice *slice = &track->open.items[index];
    slice->start = track->now;
    slice->began_in_pause |= slice->is_unseen;
    slice->continued &= !slice->is_unseen;
    slice->is_unseen = false;
    nesting->sink.open(nesting->sink.context, track->id, slice, index ? slice - 1 : NULL,
                       arguments);
}

static inline void push(struct nesting *nesting, struct track_nesting *track, struct slice slice,
                        struct bytes arguments)
{
    slice.is_unseen |= track->is_hidden && !slice.continued;
    VEC_PUSH(track->open, slice);
    if (!track->is_hidden)
        open_piece(nesting, track, track->open.count - 1, arguments);
}

static ALWAYS_INLINE struct slice *pop(struct nesting *nesting, struct track_nesting *track,
                                       struct bytes arguments)
{
    struct slice *slice = &track->open.items[--track->open.count];
    if (!track->is_hidden)
        nesting->sink.close(nesting->sink.context, track->id, slice, track->now, arguments);
    return slice;
}

static inline void finish(struct nesting *nesting, const struct slice *slice)
{
    if (nesting->sink.finish && !slice->is_unseen)
        nesting->sink.finish(nesting->sink.context, slice);
}

static inline bool is_stopped(const struct track_nesting *track)
{
    while (track && !track->stopped)
        track = track->parent;
    return track;
}

// Gives the new moment too, since reading it back as a whole would stall.
static ALWAYS_INLINE struct moment advance(const struct nesting *nesting,
                                           struct track_nesting *track, uint64_t ns, bool by_probe)
{
    uint64_t gap_ns = excess(ns, track->now.ns);
    track->cost_owed_ps += by_probe ? nesting->probe_cost_ps : 0;
    uint64_t paid_ns = MIN(gap_ns, track->cost_owed_ps / 1000);
    // Cost that exceeds the gap is taken from the next, to even out jitter, but only one event's
    // worth.
    track->cost_owed_ps = MIN(track->cost_owed_ps - paid_ns * 1000, nesting->probe_cost_ps);
    return track->now = (struct moment){.ns = track->now.ns + gap_ns,
                                        .net_ns = track->now.net_ns + gap_ns - paid_ns};
}

static inline bool takes_plain_calls(const struct nesting *nesting,
                                     const struct track_nesting *track)
{
    return !track->awaited_name && !track->is_hidden &&
           !(nesting->has_stopped && is_stopped(track));
}

// Nearly all entries and exits are a call from the innermost function, or its return. False for the
// others. A constant `sink` is inlined.
static ALWAYS_INLINE bool take_plain_call(const struct nesting *nesting, struct slice_sink sink,
                                          struct track_nesting *track, const struct event *event)
{
    if (UNLIKELY(map_get(&nesting->demoted, key_pair(track->process, event->id))))
        return false;
    struct slice *top = track->open.count ? &VEC_LAST(track->open) : NULL;
    if (event->kind == EVENT_EXIT) {
        if (UNLIKELY(!top || top->function != event->id || top->sp != event->sp || top->tail_chain))
            return false;
        top->open_tail = false;
        track->open.count--;
        sink.close(sink.context, track->id, top, advance(nesting, track, event->ns, true),
                   no_arguments);
        if (sink.finish)
            sink.finish(sink.context, top);
        return true;
    }
    if (UNLIKELY((top && (top->sp <= event->sp || top->sp > track->stack_high)) ||
                 track->open.count == track->open.capacity ||
                 event->id >= function_count(nesting->catalog) ||
                 function_at(nesting->catalog, event->id)->kind != FUNCTION_CODE))
        return false;
    struct moment now = advance(nesting, track, event->ns, true);
    struct slice *slice = &track->open.items[track->open.count++];
    *slice =
        (struct slice){.function = event->id, .sp = event->sp, .start = now, .kind = FUNCTION_CODE};
    sink.open(sink.context, track->id, slice, top, no_arguments);
    return true;
}

// For an event_sink's `take_calls`, after the track's first event. `sink` is the nesting's own. The
// loop works on copies, which the compiler can keep in registers.
static ALWAYS_INLINE void nesting_take_calls(struct nesting *nesting, struct slice_sink sink,
                                             struct event_decoder *decoder, uint64_t before_ns)
{
    struct track_nesting *stored = nesting->tracks.items[decoder->event.track], track = *stored;
    if (!takes_plain_calls(nesting, stored))
        return;
    struct event_decoder next = *decoder;
    while (event_decode_call(&next) && next.event.ns < before_ns &&
           take_plain_call(nesting, sink, &track, &next.event))
        event_decoder_catch_up(decoder, &next);
    stored->open.count = track.open.count;
    stored->now = track.now;
    stored->cost_owed_ps = track.cost_owed_ps;
}

static inline bool is_python(const struct nesting *nesting, const struct slice *slice)
{
    return function_at(nesting->catalog, slice->function)->kind == FUNCTION_PYTHON;
}

// These two take over `frames`. `place` is a stack pointer, or the identity of a fiber.
void frames_suspend(struct nesting *nesting, const struct track_nesting *track, uint64_t place,
                    slice_vec frames);
void frames_resume(struct nesting *nesting, struct track_nesting *track, slice_vec *frames);
// NULL if nothing waits there.
struct suspended *suspended_at(struct nesting *nesting, const struct track_nesting *track,
                               uint64_t place);
// Gives the frames, which then wait no longer.
slice_vec suspended_take(struct nesting *nesting, const struct track_nesting *track,
                         uint64_t place);
void suspended_finish_all(struct nesting *nesting);

// Ends the Python calls from that index up. Regions and native frames among them go on.
void python_calls_end(struct nesting *nesting, struct track_nesting *track, size_t first);
void take_fiber_switch(struct nesting *nesting, struct track_nesting *track,
                       const struct event *event);
void take_running_call(struct nesting *nesting, struct track_nesting *track,
                       const struct event *event);
