#include "analysis/python/python_totals.h"

#include <inttypes.h>

#include "analysis/python/recent_stacks.h"
#include "analysis/python/startup.h"
#include "analysis/summaries/excerpt.h"
#include "bare/text.h"
#include "capture/facts.h"
#include "capture/merger.h"
#include "capture/python_event.h"
#include "capture/replay.h"

// A loop whose callbacks are further apart has slept, so nobody was waiting for it. This leaves
// room for short callbacks that have no event, and for a preemption.
#define BUSY_GAP_NS (5 * NS_PER_MS)

struct known_stack {
    struct user_place place;
    uint32_t caller; // as in a row
    bool is_startup;
};

struct event_loop {
    uint64_t last_end_ns;
    // Holds of one task, with no other callback since. They may have delayed nobody.
    uint64_t pending_task, pending_ns;
    size_t pending_row;
    uint64_t delaying_ns, most_task_ns;
};

struct summing {
    struct python_totals *totals;
    const struct profile *profile;
    struct map rows;
    // The rest is of one capture.
    const struct profile_part *part;
    struct recent_stacks recent;
    struct map stack_numbers, task_ns;
    VEC(struct known_stack) stacks;
    struct event_loop *loops; // by thread
    uint64_t *collecting_ns;  // by process
    double weight;            // for how many of its like the present event stands
};

char *user_place_text(const struct profile *profile, const struct user_place *place)
{
    const struct known_function *function = &profile->functions.items[place->function];
    if (!place->function)
        return NULL;
    return place->file ? text_format("%s (%s:%" PRIu64 ")", function->bare_name,
                                     text_base_name(place->file), place->line)
                       : text_copy(function->name);
}

static bool is_anonymous(const struct profile *profile, uint32_t function)
{
    const char *name = profile->functions.items[function].name;
    return strstr(name, "<lambda>") || strstr(name, "comp>") || strstr(name, "<genexpr>");
}

static struct known_stack stack_known(struct summing *work, uint32_t stack)
{
    uint64_t number = map_get(&work->stack_numbers, stack);
    if (number)
        return work->stacks.items[number - 1];
    const struct profile *profile = work->profile;
    struct known_stack known = {.place = user_place_of_stack(profile, work->part, stack, 0),
                                .is_startup = stack_is_startup(profile, work->part, stack)};
    uint32_t function = known.place.function;
    for (uint64_t outer = stack; function && is_anonymous(profile, function);) {
        outer = stack_at(work->part->catalog, outer)->caller;
        known.caller = function = user_function_of_site(profile, work->part, outer);
    }
    VEC_PUSH(work->stacks, known);
    map_put(&work->stack_numbers, stack, work->stacks.count);
    return known;
}

static uint64_t hash_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : 0;
}

static struct python_row *row_like(struct summing *work, uint32_t track, struct python_row row)
{
    row.scope = work->part->tracks[track].scope;
    const uint64_t identity[] = {row.subject,
                                 row.scope,
                                 hash_text(row.name),
                                 hash_text(row.holder_name),
                                 row.place.function,
                                 row.place.line,
                                 row.holder_place.function,
                                 row.holder_place.line,
                                 row.generation,
                                 row.is_startup,
                                 row.holds_loop};
    uint64_t key = hash_bytes(identity, sizeof identity), number = map_get(&work->rows, key);
    if (!number) {
        VEC_PUSH(work->totals->rows, row);
        map_put(&work->rows, key, number = work->totals->rows.count);
    }
    return &work->totals->rows.items[number - 1];
}

// How much of that time lies in the report's range. Sets the weight of the event that has it.
static uint64_t shown_ns(struct summing *work, uint64_t start_ns, uint64_t end_ns)
{
    const struct filter *filter = work->part->filter;
    uint64_t from_ns = MAX(start_ns, filter->from_ns),
             ns = excess(MIN(end_ns, filter->to_ns), from_ns),
             run_ns = capture_run_ns(work->part->capture, from_ns),
             widened_ns = excerpt_widen(profile_excerpt(work->profile), run_ns, run_ns + ns);
    work->weight = (double)widened_ns / (double)MAX(ns, 1);
    return widened_ns ? ns : 0;
}

static const char *thread_name(const struct catalog *catalog, uint32_t track)
{
    return track && track < track_count(catalog)
               ? catalog_text(catalog, track_at(catalog, track)->name)
               : NULL;
}

static void take_gil_wait(struct summing *work, const struct event *event, const struct wait *wait)
{
    const struct catalog *catalog = work->part->catalog;
    uint64_t ns = shown_ns(work, wait->start_ns, wait->end_ns);
    ns = MIN(ns, wait->waited_ns);
    if (!ns)
        return;
    struct known_stack holder = stack_known(work, recent_stack_of_holder(&work->recent, wait));
    struct python_row *row = row_like(work, event->track,
                                      (struct python_row){
                                          .subject = OF_GIL,
                                          .name = thread_name(catalog, event->track),
                                          .holder_name = thread_name(catalog, wait->waker),
                                          .place = stack_known(work, event->id).place,
                                          .holder_place = holder.place,
                                          .is_startup = holder.is_startup,
                                          .caller = holder.caller,
                                      });
    row->count += weighed(wait->count, work->weight, event->ns);
    row->ns += weighed(ns, work->weight, event->ns);
    row->longest_ns = MAX(row->longest_ns, ns / MAX(wait->count, 1));
}

static void add_event(const struct summing *work, struct python_row *row,
                      const struct python_event *python, uint64_t ns)
{
    row->count += weighed(1 + python->folded_count, work->weight, python->end_ns);
    row->ns += weighed(ns + python->folded_ns, work->weight, python->end_ns);
    row->longest_ns = MAX(row->longest_ns, ns);
    row->freed += weighed(python->freed, work->weight, python->end_ns);
}

static void take_collection(struct summing *work, uint32_t track, const struct python_event *python,
                            uint64_t ns)
{
    struct known_stack origin = stack_known(work, python->stack);
    // No line sets off those with which the interpreter ends.
    if (work->profile->functions.items[origin.place.function].kind != FUNCTION_PYTHON)
        origin.place = (struct user_place){0};
    add_event(work,
              row_like(work, track,
                       (struct python_row){.subject = OF_COLLECTOR,
                                           .place = origin.place,
                                           .generation = (uint32_t)python->generation,
                                           .is_startup = origin.is_startup,
                                           .caller = origin.caller}),
              python, ns);
    if (origin.is_startup)
        return;
    uint64_t *sum_ns = &work->collecting_ns[track_at(work->part->catalog, track)->parent];
    *sum_ns += weighed(ns + python->folded_ns, work->weight, python->end_ns);
    work->totals->most_collecting_ns = MAX(work->totals->most_collecting_ns, *sum_ns);
}

struct callback_work {
    uint64_t blocked_ns, cpu_ns;
    struct known_stack busiest;
};

static struct callback_work work_of_callback(struct summing *work, uint32_t track,
                                             const struct python_event *python)
{
    struct callback_work sum = {0};
    SCOPED(map_free) struct map by_place = {0};
    uint64_t most_ns = 0, seen_from_ns = python->end_ns;
    const struct recent_stack *item;
    for (size_t age = 0;
         (item = recent_stack_at(&work->recent, track, age)) && item->end_ns > python->start_ns;
         age++) {
        uint64_t ns = MIN(item->ns, item->end_ns - python->start_ns);
        *(item->is_blocked ? &sum.blocked_ns : &sum.cpu_ns) += ns;
        seen_from_ns = item->end_ns - ns;
        struct known_stack stack = stack_known(work, item->stack);
        uint64_t key = key_pair(stack.place.function, stack.place.line);
        map_put(&by_place, key, ns += map_get(&by_place, key));
        sum.busiest = ns > most_ns ? stack : sum.busiest;
        most_ns = MAX(most_ns, ns);
    }
    // Where the ring has run out, what it has stands for the rest.
    if (!item && seen_from_ns < python->end_ns && sum.cpu_ns + sum.blocked_ns > HOLDING_WORK_NS) {
        double scale =
            (double)(python->end_ns - python->start_ns) / (double)(python->end_ns - seen_from_ns);
        sum.blocked_ns = (uint64_t)((double)sum.blocked_ns * scale);
        sum.cpu_ns = (uint64_t)((double)sum.cpu_ns * scale);
    }
    return sum;
}

static void settle_pending(struct summing *work, uint32_t track)
{
    struct event_loop *loop = &work->loops[track];
    uint64_t key = hash_word(loop->pending_task) + track,
             task_ns = map_get(&work->task_ns, key) + loop->pending_ns;
    map_put(&work->task_ns, key, task_ns);
    loop->most_task_ns = MAX(loop->most_task_ns, task_ns);
    loop->delaying_ns += loop->pending_ns;
    work->totals->rows.items[loop->pending_row].delaying_ns += EXCHANGE(loop->pending_ns, 0);
}

// A hold has delayed someone if another task runs before the loop next sleeps. A callback that is
// no task's serves whatever connection is ready, so its holds always count.
static void follow_loop(struct summing *work, uint32_t track, const struct python_event *python,
                        const struct python_row *row, uint64_t held_ns)
{
    struct event_loop *loop = &work->loops[track];
    if (python->start_ns > loop->last_end_ns + BUSY_GAP_NS + python->folded_ns)
        loop->pending_ns = 0;
    else if (loop->pending_ns && python->task && python->task != loop->pending_task)
        settle_pending(work, track);
    loop->last_end_ns = python->end_ns;
    if (!held_ns)
        return;
    if (held_ns > loop->pending_ns || python->task != loop->pending_task)
        loop->pending_row = (size_t)(row - work->totals->rows.items);
    loop->pending_task = python->task;
    loop->pending_ns += held_ns;
    if (!python->task)
        settle_pending(work, track);
}

static void take_callback(struct summing *work, uint32_t track, const struct python_event *python,
                          uint64_t ns)
{
    const struct catalog *catalog = work->part->catalog;
    struct callback_work sum = python->end_ns - python->start_ns >= HOLDING_SLEEP_NS
                                   ? work_of_callback(work, track, python)
                                   : (struct callback_work){0};
    // By samples where there are any, so that a callback is not blamed for being preempted.
    uint64_t worked_ns =
        fact_value(catalog, FACT_SAMPLING_HZ) ? MIN(ns, sum.cpu_ns + sum.blocked_ns) : ns;
    uint64_t held_ns = worked_ns >= HOLDING_WORK_NS         ? worked_ns
                       : sum.blocked_ns >= HOLDING_SLEEP_NS ? MIN(ns, sum.blocked_ns)
                                                            : 0;
    struct python_row *row =
        row_like(work, track,
                 (struct python_row){.subject = OF_EVENT_LOOP,
                                     .name = catalog_text(catalog, python->name),
                                     .place = held_ns ? sum.busiest.place : (struct user_place){0},
                                     .is_startup = held_ns && sum.busiest.is_startup,
                                     .holds_loop = held_ns,
                                     .caller = sum.busiest.caller});
    add_event(work, row, python, ns);
    row->blocked_ns += weighed(held_ns ? MIN(ns, sum.blocked_ns) : 0, work->weight, python->end_ns);
    follow_loop(work, track, python, row,
                weighed(row->is_startup ? 0 : held_ns, work->weight, python->end_ns));
}

static void take_event(void *context, const struct event *event)
{
    struct summing *work = context;
    recent_stacks_take(&work->recent, event);
    if (!work->part->filter->tracks[event->track])
        return;
    if (event->kind == EVENT_BLOCKED) {
        struct wait wait = wait_read(event);
        if (wait.kind == WAIT_GIL && !(wait.flags & WAIT_PART))
            take_gil_wait(work, event, &wait);
    } else if (event->kind == EVENT_PYTHON) {
        struct python_event python = python_event_read(event);
        uint64_t ns = shown_ns(work, python.start_ns, python.end_ns);
        if (ns && python.kind == PYTHON_COLLECTION)
            take_collection(work, event->track, &python, ns);
        else if (ns && python.kind == PYTHON_CALLBACK)
            take_callback(work, event->track, &python, ns);
    }
}

// Each task would still wait for its own calls. If only one makes any, the others gain them all.
static uint64_t gain_of(const struct event_loop *loop)
{
    uint64_t others_ns = loop->delaying_ns - loop->most_task_ns;
    return MAX(others_ns, excess(loop->most_task_ns, others_ns));
}

static void sum_part(struct summing *work)
{
    uint32_t tracks = track_count(work->part->catalog);
    recent_stacks_init(&work->recent, work->part->catalog);
    work->loops = NEW_ARRAY(struct event_loop, tracks);
    work->collecting_ns = NEW_ARRAY(uint64_t, tracks);
    capture_replay(
        excerpt_capture(work->profile, work->part),
        (struct event_sink){.take = take_event, .take_calls = skip_calls, .context = work});
    for (uint32_t track = 0; track < tracks; track++)
        work->totals->loop_gain_ns = MAX(work->totals->loop_gain_ns, gain_of(&work->loops[track]));
    recent_stacks_free(&work->recent);
    map_free(&work->stack_numbers);
    map_free(&work->task_ns);
    VEC_FREE(work->stacks);
    free(work->loops);
    free(work->collecting_ns);
}

static bool has_python(const struct catalog *catalog)
{
    bool has = false;
    for (uint32_t id = 1; id < function_count(catalog) && !has; id++)
        has = function_at(catalog, id)->kind == FUNCTION_PYTHON;
    return has || fact_value(catalog, FACT_PYTHON_EVENTS);
}

void python_totals_sum(struct python_totals *totals, const struct profile *profile)
{
    *totals = (struct python_totals){0};
    struct map rows = {0};
    VEC_EACH (part, profile->parts) {
        if (!has_python(part->catalog))
            continue;
        struct summing work = {.totals = totals, .profile = profile, .rows = rows, .part = part};
        sum_part(&work);
        rows = work.rows;
    }
    map_free(&rows);
}

void python_totals_free(struct python_totals *totals)
{
    VEC_FREE(totals->rows);
}
