#include "analysis/overview.h"

#include <math.h>

#include "analysis/frames.h"
#include "bare/text.h"
#include "capture/operation.h"
#include "capture/replay.h"

#define MOST_ROWS 128
#define MOST_COUNTERS 120
#define CHARTED_PROCESSES 4

struct choice {
    const struct profile_part *part;
    uint32_t id;
    uint64_t weight;
};
typedef VEC(struct choice) choice_vec;

struct filling {
    struct overview *overview;
    const struct profile *profile;
    const struct profile_part *part;
    struct map rows, counters, stacks_in_mpi;
    id_vec frames;
};

static int heaviest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct choice *)b)->weight, ((const struct choice *)a)->weight);
}

static int row_order(const void *left, const void *right)
{
    const struct overview_row *a = left, *b = right;
    const struct track_item *x = track_at(a->part->catalog, a->track),
                            *y = track_at(b->part->catalog, b->track);
    uint64_t first = track_at(a->part->catalog, x->parent)->rank,
             second = track_at(b->part->catalog, y->parent)->rank;
    return first != second          ? ORDER_OF(first, second)
           : a->part != b->part     ? ORDER_OF(a->part, b->part)
           : x->parent != y->parent ? ORDER_OF(x->parent, y->parent)
                                    : ORDER_OF(a->track, b->track);
}

static void choose_rows(struct overview *overview, const struct profile *profile,
                        struct map *charted)
{
    choice_vec choices = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            uint64_t ns =
                track->kind == TRACK_QUEUE
                    ? UINT32_MAX
                    : part->tracks[id].cpu_ns +
                          (part->tracks[id].parked ? 0 : part->tracks[id].blocked_ns / 100);
            if (part->filter->tracks[id] && ns &&
                (track->kind == TRACK_THREAD ||
                 (track->kind == TRACK_QUEUE &&
                  !text_equal(catalog_text(part->catalog, track->api), SOURCE_MARKER))))
                VEC_PUSH(choices, {part, id, ns});
        }
    }
    VEC_SORT(choices, heaviest_first);
    overview->rows_left_out = excess(choices.count, MOST_ROWS);
    choices.count -= overview->rows_left_out;
    VEC_EACH (choice, choices) {
        VEC_PUSH(overview->rows, {choice->part, choice->id});
        if (charted->count < CHARTED_PROCESSES)
            map_put(charted,
                    (uintptr_t)track_at(choice->part->catalog,
                                        track_at(choice->part->catalog, choice->id)->parent),
                    1);
    }
    VEC_SORT(overview->rows, row_order);
    VEC_FREE(choices);
}

// The user's own come first, and those of each core and interface last.
static void choose_counters(struct overview *overview, const struct profile *profile,
                            const struct map *charted)
{
    choice_vec choices = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < counter_count(part->catalog); id++) {
            const struct counter_item *counter = counter_at(part->catalog, id);
            const struct track_item *track = track_at(part->catalog, counter->track);
            uint64_t weight = !counter->unit                                                  ? 4
                              : text_after(catalog_text(part->catalog, counter->name), "gpu") ? 3
                              : track->kind == TRACK_PROCESS                                  ? 2
                                                                                              : 1;
            if (part->filter->tracks[counter->track] && counter->min != counter->max &&
                (!counter->unit || track->kind == TRACK_SYSTEM ||
                 map_get(charted, (uintptr_t)track)))
                VEC_PUSH(choices,
                         {part, id, weight << 32 | (UINT32_MAX - (uint32_t)choices.count)});
        }
    }
    VEC_SORT(choices, heaviest_first);
    choices.count = MIN(choices.count, MOST_COUNTERS);
    VEC_EACH (choice, choices) {
        VEC_PUSH(overview->counters, {choice->part, choice->id});
        for (size_t bin = 0; bin < OVERVIEW_BINS; bin++)
            VEC_LAST(overview->counters).values[bin] = NAN;
    }
    VEC_FREE(choices);
}

static bool is_in_mpi(struct filling *work, uint32_t stack)
{
    const struct profile_part *part = work->part;
    uint64_t answer = map_get(&work->stacks_in_mpi, stack);
    if (answer)
        return answer > 1;
    frames_of_stack(part->catalog, stack, &work->frames);
    VEC_EACH (frame, work->frames)
        answer |= function_is_mpi(
            &work->profile->functions
                 .items[part->functions[frame_at(part->catalog, *frame)->function]]);
    map_put(&work->stacks_in_mpi, stack, answer + 1);
    return answer;
}

static void spread(const struct overview *overview, uint64_t *bins, uint64_t from_ns,
                   uint64_t to_ns)
{
    for (uint64_t bin = from_ns / overview->bin_ns;
         bin < OVERVIEW_BINS && bin * overview->bin_ns < to_ns; bin++)
        bins[bin] +=
            excess(MIN(to_ns, (bin + 1) * overview->bin_ns), MAX(from_ns, bin * overview->bin_ns));
}

static void take_event(void *context, const struct event *event)
{
    struct filling *work = context;
    struct overview *overview = work->overview;
    if (event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED &&
        event->kind != EVENT_COUNTER && event->kind != EVENT_OPERATION)
        return;
    struct operation operation = event->kind == EVENT_OPERATION
                                     ? operation_read(event)
                                     : (struct operation){.start_ns = event->ns};
    uint64_t ns = excess(operation.start_ns + work->part->capture->shift_ns, overview->start_ns),
             index = event->kind == EVENT_COUNTER ? map_get(&work->counters, event->id)
                                                  : map_get(&work->rows, event->track);
    if (index && event->kind == EVENT_COUNTER)
        overview->counters.items[index - 1].values[MIN(ns / overview->bin_ns, OVERVIEW_BINS - 1)] =
            double_from_bits(event->value);
    else if (index && event->kind == EVENT_OPERATION)
        spread(overview, overview->rows.items[index - 1].ns[ACTIVITY_DEVICE], ns,
               ns + operation.duration_ns);
    else if (index)
        spread(overview,
               overview->rows.items[index - 1].ns[is_in_mpi(work, event->id)    ? ACTIVITY_MPI
                                                  : event->kind == EVENT_SAMPLE ? ACTIVITY_RUNNING
                                                                                : ACTIVITY_BLOCKED],
               excess(ns, event->value), ns);
}

void overview_make(struct overview *overview, const struct profile *profile)
{
    *overview = (struct overview){UINT64_MAX};
    uint64_t end_ns = 0;
    VEC_EACH (part, profile->parts) {
        if (fact_value(part->catalog, FACT_SUMMARY_ONLY))
            return;
        uint64_t from_ns = MAX(MAX(part->capture->start_ns, part->filter->from_ns),
                               fact_value(part->catalog, FACT_KEPT_FROM_NS));
        overview->start_ns = MIN(overview->start_ns, from_ns + part->capture->shift_ns);
        end_ns =
            MAX(end_ns, MIN(part->capture->end_ns, part->filter->to_ns) + part->capture->shift_ns);
    }
    overview->bin_ns = excess(end_ns, overview->start_ns) / OVERVIEW_BINS + 1;
    SCOPED(map_free) struct map charted = {0};
    choose_rows(overview, profile, &charted);
    choose_counters(overview, profile, &charted);
    VEC_EACH (part, profile->parts) {
        struct filling work = {overview, profile, part};
        for (size_t i = 0; i < overview->rows.count; i++)
            if (overview->rows.items[i].part == part)
                map_put(&work.rows, overview->rows.items[i].track, i + 1);
        for (size_t i = 0; i < overview->counters.count; i++)
            if (overview->counters.items[i].part == part)
                map_put(&work.counters, overview->counters.items[i].counter, i + 1);
        if (work.rows.count || work.counters.count)
            capture_replay(part->capture, (struct event_sink){take_event, &work});
        map_free(&work.rows);
        map_free(&work.counters);
        map_free(&work.stacks_in_mpi);
        VEC_FREE(work.frames);
    }
}

void overview_free(struct overview *overview)
{
    VEC_FREE(overview->rows);
    VEC_FREE(overview->counters);
}
