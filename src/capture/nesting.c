#include "capture/nesting.h"

// State machines that jump from function to function for ever would otherwise nest without bound.
#define MAX_TAIL_CHAIN 32

typedef VEC(struct slice) slice_vec;

struct track_nesting {
    uint32_t id, process;
    const struct track_nesting *parent; // NULL for the system
    uint64_t stack_low, stack_high;
    slice_vec open;
    struct moment now;
    uint64_t cost_owed_ps;
    uint32_t awaited_name; // of the function that the innermost one has jumped to
    bool stopped;          // by this track's own switch
};

struct suspended {
    slice_vec frames; // innermost first
};

static const struct bytes no_arguments;

static NOINLINE struct track_nesting *track_begin(struct nesting *nesting, uint64_t id);

static ALWAYS_INLINE struct track_nesting *track_of(struct nesting *nesting, uint64_t id)
{
    struct track_nesting *track = id < nesting->tracks.count ? nesting->tracks.items[id] : NULL;
    return LIKELY(track) ? track : track_begin(nesting, id);
}

static struct track_nesting *track_begin(struct nesting *nesting, uint64_t id)
{
    const struct track_item *item = track_at(nesting->catalog, id);
    struct track_nesting *track = NEW(struct track_nesting);
    *track = (struct track_nesting){.id = (uint32_t)id,
                                    .process = (uint32_t)item->parent,
                                    .parent = item->parent ? track_of(nesting, item->parent) : NULL,
                                    .stack_low = item->stack_low,
                                    .stack_high = item->stack_high};
    return *VEC_REACH(nesting->tracks, id) = track;
}

static bool is_stopped(const struct track_nesting *track)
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
    // A debt is carried over to even out jitter, but only so far.
    track->cost_owed_ps = MIN(track->cost_owed_ps - paid_ns * 1000, nesting->probe_cost_ps);
    return track->now =
               (struct moment){track->now.ns + gap_ns, track->now.net_ns + gap_ns - paid_ns};
}

static void push(struct nesting *nesting, struct track_nesting *track, struct slice slice,
                 struct bytes arguments)
{
    slice.start = track->now;
    VEC_PUSH(track->open, slice);
    struct slice *top = &VEC_LAST(track->open);
    nesting->sink.open(nesting->sink.context, track->id, top,
                       track->open.count > 1 ? top - 1 : NULL, arguments);
}

static ALWAYS_INLINE struct slice *pop(struct nesting *nesting, struct track_nesting *track,
                                       struct bytes arguments)
{
    struct slice *slice = &track->open.items[--track->open.count];
    nesting->sink.close(nesting->sink.context, track->id, slice, track->now, arguments);
    return slice;
}

static void finish(struct nesting *nesting, const struct slice *slice)
{
    if (nesting->sink.finish)
        nesting->sink.finish(nesting->sink.context, slice);
}

static void resume(struct nesting *nesting, struct track_nesting *track, slice_vec *frames)
{
    while (frames->count) {
        struct slice slice = frames->items[--frames->count];
        slice.continued = true;
        push(nesting, track, slice, no_arguments);
    }
    VEC_FREE(*frames);
}

static void suspended_finish(struct nesting *nesting, struct suspended *suspended)
{
    VEC_EACH (slice, suspended->frames)
        finish(nesting, slice);
    VEC_FREE(suspended->frames);
    free(suspended);
}

static uint64_t frame_key(const struct track_nesting *track, uint64_t sp)
{
    return sp ^ (uint64_t)track->process << 47;
}

static void suspend(struct nesting *nesting, const struct track_nesting *track, slice_vec frames)
{
    uint64_t key = frame_key(track, frames.items[0].sp);
    struct suspended *former = (struct suspended *)map_get(&nesting->suspended, key);
    if (former)
        suspended_finish(nesting, former);
    struct suspended *suspended = NEW(struct suspended);
    suspended->frames = frames;
    map_put(&nesting->suspended, key, (uintptr_t)suspended);
}

static bool on_own_stack(const struct track_nesting *track, uint64_t sp)
{
    return sp >= track->stack_low && sp <= track->stack_high;
}

// Ends the slices from `first` to `last`. Regions above them go on, and frames on other stacks
// wait.
static void end_slices(struct nesting *nesting, struct track_nesting *track, size_t first,
                       size_t last, bool frames_go_on, struct bytes arguments)
{
    slice_vec going_on = {0}, waiting = {0};
    while (UNLIKELY(track->open.count > last + 1)) {
        const struct slice *slice = pop(nesting, track, no_arguments);
        if (slice->kind == FUNCTION_REGION || frames_go_on)
            VEC_PUSH(going_on, *slice);
        else if (!on_own_stack(track, slice->sp))
            VEC_PUSH(waiting, *slice);
        else
            finish(nesting, slice);
    }
    while (track->open.count > first)
        finish(nesting, pop(nesting, track, arguments));
    if (UNLIKELY(waiting.count))
        suspend(nesting, track, waiting);
    if (UNLIKELY(going_on.count))
        resume(nesting, track, &going_on);
}

static void end_frame(struct nesting *nesting, struct track_nesting *track, size_t index)
{
    size_t first = index;
    for (size_t chain = track->open.items[index].tail_chain; chain && first; chain--)
        first -= track->open.items[first - 1].kind == FUNCTION_CODE;
    end_slices(nesting, track, first, index, false, no_arguments);
}

// Ends the frames that cannot be alive when the stack pointer is at `sp`: those below `limit`.
static void end_abandoned(struct nesting *nesting, struct track_nesting *track, uint64_t sp,
                          uint64_t limit)
{
    size_t outermost = SIZE_MAX;
    bool own = on_own_stack(track, sp);
    for (size_t i = track->open.count; i--;) {
        const struct slice *slice = &track->open.items[i];
        if (slice->kind == FUNCTION_REGION || (own && !on_own_stack(track, slice->sp)))
            continue;
        // Nothing says where another stack begins or ends, so there only the very same place
        // counts.
        if (slice->sp >= limit || (!own && slice->sp != sp))
            break;
        outermost = i;
    }
    if (UNLIKELY(outermost != SIZE_MAX))
        end_slices(nesting, track, outermost, outermost, false, no_arguments);
}

static size_t find_frame(const struct track_nesting *track, uint32_t function, uint64_t sp,
                         bool is_loop)
{
    for (size_t i = track->open.count; i--;) {
        const struct slice *slice = &track->open.items[i];
        if (slice->function == function && (is_loop || slice->sp == sp))
            return i;
        if (slice->kind == FUNCTION_CODE && slice->sp >= sp &&
            (is_loop || (on_own_stack(track, sp) && on_own_stack(track, slice->sp))))
            break;
    }
    return SIZE_MAX;
}

static void enter(struct nesting *nesting, struct track_nesting *track, const struct event *event,
                  uint16_t tail_chain)
{
    uint8_t kind = (uint8_t)function_at(nesting->catalog, event->id)->kind;
    size_t unclosed =
        kind == FUNCTION_LOOP ? find_frame(track, event->id, event->sp, true) : SIZE_MAX;
    if (unclosed != SIZE_MAX)
        end_frame(nesting, track, unclosed);
    if (!tail_chain)
        end_abandoned(nesting, track, event->sp, event->sp + (kind != FUNCTION_LOOP));
    push(nesting, track,
         (struct slice){
             .function = event->id, .sp = event->sp, .kind = kind, .tail_chain = tail_chain},
         no_arguments);
}

static void leave(struct nesting *nesting, struct track_nesting *track, const struct event *event)
{
    bool is_loop = function_at(nesting->catalog, event->id)->kind == FUNCTION_LOOP;
    size_t index = find_frame(track, event->id, event->sp, is_loop);
    if (UNLIKELY(index == SIZE_MAX)) {
        struct suspended *suspended =
            (struct suspended *)map_get(&nesting->suspended, frame_key(track, event->sp));
        if (!suspended || suspended->frames.items[0].function != event->id) {
            end_abandoned(nesting, track, event->sp, event->sp);
            return;
        }
        map_remove(&nesting->suspended, frame_key(track, event->sp));
        index = track->open.count + suspended->frames.count - 1;
        resume(nesting, track, &suspended->frames);
        free(suspended);
    }
    struct slice *slice = &track->open.items[index];
    if (event->kind == EVENT_TAIL_EXIT && event->detail && index + 1 == track->open.count) {
        track->awaited_name = event->detail;
        return;
    }
    slice->open_tail = event->kind == EVENT_TAIL_EXIT;
    end_frame(nesting, track, index);
}

// Gives the length of the chain if `event` is the entry that a tail jump led to. If it is not, the
// function that jumped has ended.
static uint16_t settle_tail(struct nesting *nesting, struct track_nesting *track,
                            const struct event *event)
{
    struct slice *top = &VEC_LAST(track->open);
    // A last call that stands in for a jump puts one more return address on the stack.
    bool arrived = event && event->kind == EVENT_ENTER && top->sp - event->sp <= sizeof(uint64_t) &&
                   function_at(nesting->catalog, event->id)->name == track->awaited_name;
    track->awaited_name = 0;
    uint16_t chain = top->tail_chain;
    if (arrived && chain < MAX_TAIL_CHAIN)
        return (uint16_t)(chain + 1);
    top->open_tail = !arrived;
    if (!arrived) {
        end_frame(nesting, track, track->open.count - 1);
        return 0;
    }
    finish(nesting, pop(nesting, track, no_arguments));
    return chain;
}

static void end_region(struct nesting *nesting, struct track_nesting *track,
                       const struct event *event)
{
    for (size_t i = track->open.count; i--;) {
        const struct slice *slice = &track->open.items[i];
        if (slice->kind == FUNCTION_REGION && (!event->id || slice->function == event->id)) {
            end_slices(nesting, track, i, i, true, event->arguments);
            return;
        }
    }
}

enum ending { END_ALL, END_FRAMES, END_FUNCTION };

static void end_on_track(struct nesting *nesting, struct track_nesting *track, enum ending ending,
                         const struct event *event)
{
    if (track->awaited_name)
        settle_tail(nesting, track, NULL);
    if (ending == END_ALL)
        advance(nesting, track, event->ns, false);
    for (size_t i = track->open.count; i--;) {
        const struct slice *slice = &track->open.items[i];
        if (ending == END_ALL ||
            (ending == END_FRAMES
                 ? slice->kind != FUNCTION_REGION ||
                       function_at(nesting->catalog, slice->function)->kind == FUNCTION_PYTHON
                 : slice->function == event->id)) {
            advance(nesting, track, event->ns, false);
            end_slices(nesting, track, i, i, true, no_arguments);
        }
    }
}

static void end_below(struct nesting *nesting, enum ending ending, const struct event *event)
{
    uint64_t kind = track_at(nesting->catalog, event->track)->kind;
    if (kind == TRACK_THREAD) {
        end_on_track(nesting, track_of(nesting, event->track), ending, event);
        return;
    }
    VEC_EACH (track, nesting->tracks)
        if (*track && (*track)->open.count &&
            (kind == TRACK_SYSTEM || (*track)->process == event->track))
            end_on_track(nesting, *track, ending, event);
}

static void take_on_thread(struct nesting *nesting, struct track_nesting *track,
                           const struct event *event)
{
    bool by_probe = event->kind <= EVENT_UNWOUND;
    if (by_probe && UNLIKELY((nesting->has_stopped && is_stopped(track)) ||
                             map_get(&nesting->demoted, key_pair(track->process, event->id))))
        return;
    uint16_t tail_chain = track->awaited_name ? settle_tail(nesting, track, event) : 0;
    advance(nesting, track, event->ns, by_probe);
    if (event->kind == EVENT_ENTER)
        enter(nesting, track, event, tail_chain);
    else if (event->kind == EVENT_UNWOUND)
        end_abandoned(nesting, track, event->sp, event->sp);
    else if (by_probe)
        leave(nesting, track, event);
    else if (event->kind == EVENT_BEGIN)
        push(nesting, track, (struct slice){.function = event->id, .kind = FUNCTION_REGION},
             event->arguments);
    else
        end_region(nesting, track, event);
}

static NOINLINE void take_any(struct nesting *nesting, struct track_nesting *track,
                              const struct event *event)
{
    if (event->kind <= EVENT_END) {
        take_on_thread(nesting, track, event);
    } else if (event->kind == EVENT_SWITCH) {
        track->stopped = !event->detail;
        nesting->has_stopped |= track->stopped;
        if (track->stopped)
            end_below(nesting, END_FRAMES, event);
    } else if (event->kind == EVENT_DEMOTED) {
        map_put(&nesting->demoted, key_pair(event->track, event->id), 1);
        end_below(nesting, END_FUNCTION, event);
    } else if (event->kind == EVENT_CLOSE) {
        end_on_track(nesting, track, END_ALL, event);
        VEC_FREE(track->open);
        // After an exec the stack lies elsewhere; the event tells where.
        track->stack_high = event->value ? event->sp : 0;
        track->stack_low = track->stack_high - event->value;
        track->stopped = false;
    }
}

// Nearly all events are a call from the innermost function, or its return. False for the others.
static ALWAYS_INLINE bool take_plain(struct nesting *nesting, struct track_nesting *track,
                                     const struct event *event)
{
    if (event->kind > EVENT_EXIT || track->awaited_name ||
        (nesting->has_stopped && is_stopped(track)) ||
        map_get(&nesting->demoted, key_pair(track->process, event->id)))
        return false;
    struct slice *top = track->open.count ? &VEC_LAST(track->open) : NULL;
    if (event->kind == EVENT_EXIT) {
        if (!top || top->function != event->id || top->sp != event->sp || top->tail_chain)
            return false;
        advance(nesting, track, event->ns, true);
        top->open_tail = false;
        finish(nesting, pop(nesting, track, no_arguments));
        return true;
    }
    if ((top && (top->sp <= event->sp || top->sp > track->stack_high)) ||
        track->open.count == track->open.capacity ||
        function_at(nesting->catalog, event->id)->kind != FUNCTION_CODE)
        return false;
    struct moment now = advance(nesting, track, event->ns, true);
    struct slice *slice = &track->open.items[track->open.count++];
    *slice =
        (struct slice){.function = event->id, .sp = event->sp, .start = now, .kind = FUNCTION_CODE};
    nesting->sink.open(nesting->sink.context, track->id, slice, top, no_arguments);
    return true;
}

void nesting_take(struct nesting *nesting, const struct event *event)
{
    struct track_nesting *track = track_of(nesting, event->track);
    if (!take_plain(nesting, track, event))
        take_any(nesting, track, event);
}

const struct slice *nesting_innermost(struct nesting *nesting, uint32_t track)
{
    const slice_vec *open = &track_of(nesting, track)->open;
    return open->count ? &VEC_LAST(*open) : NULL;
}

void nesting_end(struct nesting *nesting, uint64_t end_ns)
{
    VEC_EACH (track, nesting->tracks) {
        if (!*track)
            continue;
        end_on_track(nesting, *track, END_ALL, &(struct event){.ns = end_ns});
        VEC_FREE((*track)->open);
        free(*track);
    }
    for (size_t i = 0; i < nesting->suspended.capacity; i++)
        if (nesting->suspended.entries[i].value)
            suspended_finish(nesting, (struct suspended *)nesting->suspended.entries[i].value);
    VEC_FREE(nesting->tracks);
    map_free(&nesting->suspended);
    map_free(&nesting->demoted);
}
