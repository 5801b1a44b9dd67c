// Stacks that a thread switches between: native coroutines, and fibers such as Python's greenlets.
#include "capture/track_nesting.h"

static uint64_t place_key(const struct track_nesting *track, uint64_t place)
{
    return place ^ (uint64_t)track->process << 47;
}

static void frames_finish(struct nesting *nesting, slice_vec frames)
{
    VEC_EACH (slice, frames)
        finish(nesting, slice);
    VEC_FREE(frames);
}

struct suspended *suspended_at(struct nesting *nesting, const struct track_nesting *track,
                               uint64_t place)
{
    return (struct suspended *)map_get(&nesting->suspended, place_key(track, place));
}

slice_vec suspended_take(struct nesting *nesting, const struct track_nesting *track, uint64_t place)
{
    SCOPED_MEMORY struct suspended *suspended = suspended_at(nesting, track, place);
    if (!suspended)
        return (slice_vec){0};
    map_remove(&nesting->suspended, place_key(track, place));
    return suspended->frames;
}

void frames_suspend(struct nesting *nesting, const struct track_nesting *track, uint64_t place,
                    slice_vec frames)
{
    frames_finish(nesting, suspended_take(nesting, track, place));
    struct suspended *suspended = NEW(struct suspended);
    *suspended = (struct suspended){.frames = frames, .since_ns = track->now.ns};
    map_put(&nesting->suspended, place_key(track, place), (uintptr_t)suspended);
}

void frames_resume(struct nesting *nesting, struct track_nesting *track, slice_vec *frames)
{
    while (frames->count) {
        struct slice slice = frames->items[--frames->count];
        slice.continued = true;
        push(nesting, track, slice, no_arguments);
    }
    VEC_FREE(*frames);
}

void suspended_finish_all(struct nesting *nesting)
{
    for (size_t i = 0; i < nesting->suspended.capacity; i++) {
        SCOPED_MEMORY struct suspended *suspended =
            (struct suspended *)nesting->suspended.entries[i].value;
        if (suspended)
            frames_finish(nesting, suspended->frames);
    }
    map_free(&nesting->suspended);
}

void python_calls_end(struct nesting *nesting, struct track_nesting *track, size_t first)
{
    slice_vec going_on = {0};
    while (track->open.count > first) {
        const struct slice *slice = pop(nesting, track, no_arguments);
        if (is_python(nesting, slice))
            finish(nesting, slice);
        else
            VEC_PUSH(going_on, *slice);
    }
    frames_resume(nesting, track, &going_on);
}

// The number of open slices if there is no such call.
static size_t python_call_at_depth(const struct nesting *nesting, const struct track_nesting *track,
                                   size_t depth)
{
    size_t index = 0;
    while (index < track->open.count && (!is_python(nesting, &track->open.items[index]) || depth--))
        index++;
    return index;
}

// A stack can be reported again, so what is open already stays as it is.
void take_running_call(struct nesting *nesting, struct track_nesting *track,
                       const struct event *event)
{
    size_t index = python_call_at_depth(nesting, track, event->detail);
    if (index < track->open.count && track->open.items[index].function == event->id)
        return;
    python_calls_end(nesting, track, index);
    if (event->id)
        push(nesting, track, (struct slice){.function = event->id, .kind = FUNCTION_REGION},
             no_arguments);
}

static bool has_stopped_since(const struct track_nesting *track, uint64_t ns)
{
    while (track && track->stopped_ns <= ns)
        track = track->parent;
    return track;
}

// Leaves out the calls whose ends may go unreported, as happens to those that are open.
static void fiber_resume(struct nesting *nesting, struct track_nesting *track, uint64_t fiber,
                         bool is_new)
{
    const struct suspended *suspended = suspended_at(nesting, track, fiber);
    bool is_stale = is_new || (suspended && has_stopped_since(track, suspended->since_ns));
    slice_vec frames = suspended_take(nesting, track, fiber);
    size_t kept = 0;
    VEC_EACH (slice, frames) {
        if ((is_stale && (slice->kind != FUNCTION_REGION || is_python(nesting, slice))) ||
            map_get(&nesting->demoted, key_pair(track->process, slice->function)))
            finish(nesting, slice);
        else
            frames.items[kept++] = *slice;
    }
    frames.count = kept;
    frames_resume(nesting, track, &frames);
}

void take_fiber_switch(struct nesting *nesting, struct track_nesting *track,
                       const struct event *event)
{
    // What lies below the first Python call has started the interpreter, and so all fibers.
    if (!track->first_fiber || track->first_fiber == event->sp) {
        track->first_fiber = event->sp;
        track->fiber_base = python_call_at_depth(nesting, track, 0);
    }
    track->fiber_base = MIN(track->fiber_base, track->open.count);
    slice_vec frames = {0};
    while (track->open.count > track->fiber_base) {
        const struct slice *slice = pop(nesting, track, no_arguments);
        VEC_PUSH(frames, *slice);
    }
    if (frames.count)
        frames_suspend(nesting, track, event->sp, frames);
    fiber_resume(nesting, track, event->value, event->detail);
}

void stack_switches_add(struct stack_switches *switches, const struct nesting *nesting)
{
    VEC_EACH (track, nesting->tracks) {
        if (*track && (*track)->has_suspended)
            VEC_PUSH(switches->suspending, (*track)->id);
        if (*track && (*track)->has_unmatched_exit)
            VEC_PUSH(switches->returning, (*track)->id);
    }
}

bool stack_switches_cross_threads(const struct stack_switches *switches,
                                  const struct catalog *catalog)
{
    const uint64_t several = UINT64_MAX;
    SCOPED(map_free) struct map suspender = {0}; // by process
    VEC_EACH (track, switches->suspending) {
        uint64_t process = track_at(catalog, *track)->parent;
        map_put(&suspender, process, map_get(&suspender, process) ? several : *track);
    }
    VEC_EACH (track, switches->returning) {
        uint64_t other = map_get(&suspender, track_at(catalog, *track)->parent);
        if (other && other != *track)
            return true;
    }
    return false;
}

void stack_switches_free(struct stack_switches *switches)
{
    VEC_FREE(switches->suspending);
    VEC_FREE(switches->returning);
}
