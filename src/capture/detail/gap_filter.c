#include "capture/detail/gap_filter.h"

#include "capture/operation.h"
#include "capture/python_event.h"
#include "capture/wait.h"

// Calls that never end, as on the stacks of coroutines, must not fill the memory.
#define MOST_DEFERRED 4096
// An end is looked for among so many of the innermost calls.
#define MOST_SEARCHED 64
// Ends without a beginning in the gap belong to calls that were kept. With coroutines they need
// not, so a track keeps only so many. The end of an outer call closes the rest.
#define MOST_UNMATCHED 256

// Its arguments lie in the track's buffer, since those of the event do not last.
struct deferred {
    struct event event;
    size_t arguments_at;
};

struct track_in_gap {
    VEC(struct deferred) deferred; // to be handed on at the gap's end
    struct buffer arguments;
    VEC(struct event) readings; // each counter's last
    uint64_t slept_ns;          // in the parts of its present wait that were left out
    uint32_t mpi_calls, unmatched;
    bool is_touched, is_in_dropped_call;
};

static void pass(const struct gap_filter *filter, const struct event *event)
{
    filter->sink.take(filter->sink.context, event);
}

static void defer(struct track_in_gap *track, const struct event *event)
{
    if (track->deferred.count == MOST_DEFERRED)
        return;
    struct deferred deferred = {.event = *event};
    if (track->deferred.count)
        deferred.arguments_at =
            VEC_LAST(track->deferred).arguments_at + VEC_LAST(track->deferred).event.arguments.size;
    track->arguments.count = deferred.arguments_at;
    if (event->arguments.size)
        buffer_append(&track->arguments, event->arguments.data, event->arguments.size);
    VEC_PUSH(track->deferred, deferred);
}

// Those that the stack pointer has left, as by an exception.
static void drop_frames_below(struct track_in_gap *track, uint64_t sp)
{
    while (track->deferred.count && VEC_LAST(track->deferred).event.kind == EVENT_ENTER &&
           VEC_LAST(track->deferred).event.sp < sp)
        track->deferred.count--;
}

// False if the call did not begin in this gap.
static bool drop_call(struct track_in_gap *track, const struct event *end)
{
    enum event_kind kind = end->kind == EVENT_END ? EVENT_BEGIN : EVENT_ENTER;
    struct deferred *items = track->deferred.items;
    size_t count = track->deferred.count;
    for (size_t i = count; i > excess(count, MOST_SEARCHED); i--) {
        if (items[i - 1].event.kind != kind || (end->id && items[i - 1].event.id != end->id))
            continue;
        if (i < count)
            memmove(&items[i - 1], &items[i], (count - i) * sizeof *items);
        track->deferred.count--;
        return true;
    }
    return false;
}

static void take_end(struct gap_filter *filter, struct track_in_gap *track,
                     const struct event *event)
{
    if (event->kind != EVENT_END)
        drop_frames_below(track, event->sp);
    bool was_dropped =
        event->kind == EVENT_UNWOUND ? track->deferred.count : drop_call(track, event);
    if (!was_dropped && track->unmatched++ < MOST_UNMATCHED)
        pass(filter, event);
}

static void take_beginning(struct gap_filter *filter, struct track_in_gap *track,
                           const struct event *event)
{
    const struct catalog *catalog = filter->catalog;
    if (event->kind == EVENT_ENTER)
        drop_frames_below(track, event->sp);
    track->is_in_dropped_call =
        event->kind == EVENT_ENTER || !filter->follows_stretch ||
        track->mpi_calls == MPI_CALLS_AFTER_STRETCH ||
        !source_is_like_mpi(catalog_text(catalog, function_at(catalog, event->id)->source));
    if (track->is_in_dropped_call) {
        defer(track, event);
        return;
    }
    track->mpi_calls++;
    pass(filter, event);
}

// A long wait's sleep comes in parts. The next event of it that stays carries those that did not.
static void pass_wait(const struct gap_filter *filter, struct track_in_gap *track,
                      struct event event)
{
    event.value += track->slept_ns;
    track->slept_ns = 0;
    pass(filter, &event);
}

static void take_wait(struct gap_filter *filter, struct track_in_gap *track,
                      const struct event *event)
{
    struct wait wait = wait_read(event);
    if (wait.kind == WAIT_START)
        defer(track, event);
    else if (wait.start_ns < filter->gap_start_ns && !(wait.flags & WAIT_PART))
        pass_wait(filter, track, *event);
    else
        track->slept_ns = wait.flags & WAIT_PART ? track->slept_ns + event->value : 0;
}

static void take_reading(struct track_in_gap *track, const struct event *event)
{
    VEC_EACH (reading, track->readings) {
        if (reading->id == event->id) {
            *reading = *event;
            return;
        }
    }
    VEC_PUSH(track->readings, *event);
}

static bool overlaps_last_stretch(const struct gap_filter *filter, const struct event *event)
{
    if (event->kind == EVENT_PYTHON)
        return python_event_read(event).start_ns < filter->gap_start_ns;
    struct operation operation = operation_read(event);
    return operation.start_ns < filter->gap_start_ns &&
           operation.start_ns + operation.duration_ns >= filter->stretch_start_ns;
}

static void take_in_gap(struct gap_filter *filter, const struct event *event)
{
    struct track_in_gap *track = VEC_REACH(filter->tracks, event->track);
    if (!track->is_touched)
        VEC_PUSH(filter->touched, event->track);
    track->is_touched = true;
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_BEGIN:
        take_beginning(filter, track, event);
        break;
    case EVENT_EXIT:
    case EVENT_TAIL_EXIT:
    case EVENT_UNWOUND:
    case EVENT_END:
        take_end(filter, track, event);
        break;
    case EVENT_DETAIL:
        if (!track->is_in_dropped_call)
            pass(filter, event);
        break;
    case EVENT_BLOCKED:
        take_wait(filter, track, event);
        break;
    case EVENT_COUNTER:
        take_reading(track, event);
        break;
    case EVENT_OPERATION:
    case EVENT_PYTHON:
        if (overlaps_last_stretch(filter, event))
            pass(filter, event);
        break;
    case EVENT_CLOSE:
        track->deferred.count = track->readings.count = 0;
        if (track_at(filter->catalog, event->track)->start_ns < filter->gap_start_ns)
            pass(filter, event);
        break;
    case EVENT_SWITCH:
    case EVENT_DEMOTED:
    case EVENT_LOSS:
        pass(filter, event);
        break;
    default:
        break;
    }
}

void gap_filter_take(struct gap_filter *filter, const struct event *event)
{
    if (filter->is_in_gap)
        take_in_gap(filter, event);
    else if (event->kind == EVENT_BLOCKED && event->track < filter->tracks.count)
        pass_wait(filter, &filter->tracks.items[event->track], *event);
    else
        pass(filter, event);
}

void gap_filter_begin_gap(struct gap_filter *filter, uint64_t ns)
{
    filter->is_in_gap = filter->follows_stretch = true;
    filter->gap_start_ns = ns;
}

static void hand_on_deferred(const struct gap_filter *filter, const struct track_in_gap *track,
                             uint64_t ns)
{
    VEC_EACH (deferred, track->deferred) {
        struct event event = deferred->event;
        event.ns = ns;
        event.arguments.data =
            event.arguments.size ? track->arguments.items + deferred->arguments_at : NULL;
        pass(filter, &event);
    }
    VEC_EACH (reading, track->readings) {
        reading->ns = ns;
        pass(filter, reading);
    }
}

// Only its sleep outlasts a gap.
static void track_clear(struct track_in_gap *track)
{
    VEC_FREE(track->deferred);
    VEC_FREE(track->readings);
    buffer_free(&track->arguments);
    *track = (struct track_in_gap){.slept_ns = track->slept_ns};
}

void gap_filter_end_gap(struct gap_filter *filter, uint64_t ns)
{
    VEC_EACH (id, filter->touched) {
        hand_on_deferred(filter, &filter->tracks.items[*id], ns);
        track_clear(&filter->tracks.items[*id]);
    }
    filter->touched.count = 0;
    filter->is_in_gap = false;
    filter->stretch_start_ns = ns;
}

void gap_filter_forget(struct gap_filter *filter)
{
    VEC_EACH (id, filter->touched)
        filter->tracks.items[*id].deferred.count = 0;
    filter->follows_stretch = false;
}

void gap_filter_free(struct gap_filter *filter)
{
    VEC_EACH (track, filter->tracks)
        track_clear(track);
    VEC_FREE(filter->tracks);
    VEC_FREE(filter->touched);
}
