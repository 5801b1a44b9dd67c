#include "capture/nesting.h"

#include "capture/facts.h"
#include "capture/track_nesting.h"

// State machines that jump from function to function for ever would otherwise nest without bound.
#define MAX_TAIL_CHAIN 32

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
    track->is_hidden = track->parent && track->parent->is_hidden;
    return *VEC_REACH(nesting->tracks, id) = track;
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
    if (UNLIKELY(waiting.count)) {
        track->has_suspended = true;
        frames_suspend(nesting, track, waiting.items[0].sp, waiting);
    }
    if (UNLIKELY(going_on.count))
        frames_resume(nesting, track, &going_on);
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
        track->has_unmatched_exit = true;
        const struct suspended *suspended = suspended_at(nesting, track, event->sp);
        if (!suspended || suspended->frames.items[0].function != event->id) {
            end_abandoned(nesting, track, event->sp, event->sp);
            return;
        }
        slice_vec frames = suspended_take(nesting, track, event->sp);
        index = track->open.count + frames.count - 1;
        frames_resume(nesting, track, &frames);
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
static uint16_t resolve_tail_jump(struct nesting *nesting, struct track_nesting *track,
                                  const struct event *event)
{
    struct slice *top = &VEC_LAST(track->open);
    // A last call that stands in for a jump puts one more return address on the stack.
    bool arrived =
        event && event->kind == EVENT_ENTER && top->sp - event->sp <= sizeof(uint64_t) &&
        function_bare_name(function_at(nesting->catalog, event->id)) == track->awaited_name;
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
            // No Python call outlives its caller, though its end can go unreported.
            if (UNLIKELY(i + 1 < track->open.count) && is_python(nesting, slice))
                python_calls_end(nesting, track, i + 1);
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
        resolve_tail_jump(nesting, track, NULL);
    if (ending == END_ALL)
        advance(nesting, track, event->ns, false);
    for (size_t i = track->open.count; i--;) {
        const struct slice *slice = &track->open.items[i];
        if (ending == END_ALL ||
            (ending == END_FRAMES ? slice->kind != FUNCTION_REGION || is_python(nesting, slice)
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

// Cuts the open calls where recording stops, and lets them go on where it starts.
static void update_hidden(struct nesting *nesting, struct track_nesting *track, uint64_t ns)
{
    if (track->is_hidden == is_stopped(track))
        return;
    if (track->awaited_name)
        resolve_tail_jump(nesting, track, NULL);
    advance(nesting, track, ns, false);
    track->is_hidden = !track->is_hidden;
    for (size_t i = track->open.count; track->is_hidden && i--;)
        nesting->sink.close(nesting->sink.context, track->id, &track->open.items[i], track->now,
                            no_arguments);
    for (size_t i = 0; !track->is_hidden && i < track->open.count; i++) {
        track->open.items[i].continued = true;
        open_piece(nesting, track, i, no_arguments);
    }
}

static void take_switch(struct nesting *nesting, struct track_nesting *track, bool is_on,
                        const struct event *event)
{
    if (!track->stopped && is_on)
        return;
    track->stopped = !is_on;
    if (fact_value(nesting->catalog, FACT_EVER_STOPPED) != STOPPED_WITH_CALLS) {
        nesting->has_stopped |= !is_on;
        if (!is_on) {
            track->stopped_ns = event->ns;
            end_below(nesting, END_FRAMES, event);
        }
    } else if (track_at(nesting->catalog, track->id)->kind == TRACK_THREAD) {
        update_hidden(nesting, track, event->ns);
    } else {
        VEC_EACH (other, nesting->tracks)
            if (*other)
                update_hidden(nesting, *other, event->ns);
    }
}

static void take_on_thread(struct nesting *nesting, struct track_nesting *track,
                           const struct event *event)
{
    bool by_probe = event->kind <= EVENT_UNWOUND;
    if (by_probe && UNLIKELY((nesting->has_stopped && is_stopped(track)) ||
                             map_get(&nesting->demoted, key_pair(track->process, event->id))))
        return;
    uint16_t tail_chain = track->awaited_name ? resolve_tail_jump(nesting, track, event) : 0;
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
    else if (event->kind == EVENT_FIBER)
        take_fiber_switch(nesting, track, event);
    else if (event->kind == EVENT_RUNNING)
        take_running_call(nesting, track, event);
    else
        end_region(nesting, track, event);
}

static NOINLINE void take_any(struct nesting *nesting, struct track_nesting *track,
                              const struct event *event)
{
    if (event->kind <= EVENT_END || event->kind == EVENT_FIBER || event->kind == EVENT_RUNNING) {
        take_on_thread(nesting, track, event);
    } else if (event->kind == EVENT_SWITCH) {
        take_switch(nesting, track, event->detail, event);
    } else if (event->kind == EVENT_DEMOTED) {
        map_put(&nesting->demoted, key_pair(event->track, event->id), 1);
        end_below(nesting, END_FUNCTION, event);
    } else if (event->kind == EVENT_CLOSE) {
        end_on_track(nesting, track, END_ALL, event);
        VEC_FREE(track->open);
        // After an exec the stack lies elsewhere; the event tells where.
        track->stack_high = event->value ? event->sp : 0;
        track->stack_low = track->stack_high - event->value;
        take_switch(nesting, track, true, event);
        track->first_fiber = 0;
    }
}

void nesting_take(struct nesting *nesting, const struct event *event)
{
    struct track_nesting *track = track_of(nesting, event->track);
    if (!takes_plain_calls(nesting, track) || event->kind > EVENT_EXIT ||
        !take_plain_call(nesting, nesting->sink, track, event))
        take_any(nesting, track, event);
}

struct track_nesting *nesting_track(struct nesting *nesting, uint32_t track)
{
    return track_of(nesting, track);
}

const struct slice *nesting_innermost(struct nesting *nesting, uint32_t track)
{
    const struct track_nesting *state = track_of(nesting, track);
    return state->open.count && !state->is_hidden ? &VEC_LAST(state->open) : NULL;
}

void nesting_end(struct nesting *nesting, uint64_t end_ns)
{
    VEC_EACH (track, nesting->tracks)
        if (*track)
            end_on_track(nesting, *track, END_ALL, &(struct event){.ns = end_ns});
    suspended_finish_all(nesting);
    nesting_clear(nesting);
}

void nesting_clear(struct nesting *nesting)
{
    VEC_EACH (track, nesting->tracks) {
        if (*track)
            VEC_FREE((*track)->open);
        free(*track);
    }
    VEC_FREE(nesting->tracks);
    struct slice_sink sink = nesting->sink;
    nesting->sink.finish = NULL;
    suspended_finish_all(nesting);
    nesting->sink = sink;
    map_free(&nesting->demoted);
    nesting->has_stopped = false;
}
