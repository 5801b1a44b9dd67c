// The tables of events. Times count from the run's start, and ids are unique across its captures.
#include <inttypes.h>

#include "analysis/summaries/frames.h"

#include "capture/nesting.h"
#include "capture/operation.h"
#include "capture/replay.h"
#include "capture/wait.h"
#include "export/sql/database.h"

// X(name, columns)
#define EVENT_TABLES(X)                                                                         \
    X(tracks, "id integer primary key, parent integer, kind text, name text, host text, pid "   \
              "integer, tid integer, rank integer, device text")                                \
    X(slices, "id integer primary key, parent integer, track integer, name text, module text, " \
              "source text, start_ns integer, duration_ns integer")                             \
    X(arguments, "slice integer, name text, value")                                             \
    X(samples, "track integer, ns integer, cpu_ns integer, blocked_ns integer, stack integer")  \
    X(wait_events,                                                                              \
      "track integer, kind text, start_ns integer, duration_ns integer, object integer, "       \
      "stack integer, waker integer, waker_ns integer, waits integer, wait_ns integer, "        \
      "spins integer, unfinished integer")                                                      \
    X(stacks, "id integer, depth integer, name text, module text, file text, line integer")     \
    X(readings, "track integer, name text, ns integer, value real")

#define TABLE_NUMBER(name, columns) TABLE_##name,
enum { EVENT_TABLES(TABLE_NUMBER) TABLE_COUNT };

#define TABLE_NAME(name, columns) #name,
const char *const database_event_tables[] = {EVENT_TABLES(TABLE_NAME) NULL};

#define NUMBER(value)                  \
    {                                  \
        VALUE_COUNT, .number = (value) \
    }
#define NUMBER_IF(known, value)                               \
    {                                                         \
        (known) ? VALUE_COUNT : VALUE_NONE, .number = (value) \
    }
#define TEXT(value)                 \
    {                               \
        VALUE_TEXT, .text = (value) \
    }
#define STRING(id)                                                              \
    {                                                                           \
        (id) ? VALUE_TEXT : VALUE_NONE, .text = catalog_text(work->catalog, id) \
    }
#define ADD_ROW(table, ...)                                        \
    database_add_row(work->database, work->inserts[TABLE_##table], \
                     (const struct cell[]){__VA_ARGS__})

struct filling {
    struct database *database;
    sqlite3_stmt *inserts[TABLE_COUNT];
    const struct profile_part *part;
    const struct catalog *catalog;
    struct nesting nesting;
    uint64_t start_ns, first_track, first_stack, slices;
    VEC(number_vec) open; // the ids of each track's slices
};

static uint64_t run_ns(const struct filling *work, uint64_t ns)
{
    return excess(capture_run_ns(work->part->capture, ns), work->start_ns);
}

static void add_arguments(struct filling *work, uint64_t slice, struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        SCOPED_MEMORY char *text =
            argument.type == ARGUMENT_STRING
                ? text_copy_part((const char *)argument.text.data, argument.text.size)
            // SQLite's integers are signed.
            : argument.type == ARGUMENT_UINT && argument.value > INT64_MAX
                ? text_format("%" PRIu64, argument.value)
                : NULL;
        struct cell value =
            text ? (struct cell)TEXT(text)
            : argument.type == ARGUMENT_NAME
                ? (struct cell)STRING(argument.value)
                : (struct cell){argument.type == ARGUMENT_DOUBLE ? VALUE_REAL : VALUE_COUNT,
                                .number = argument.value};
        ADD_ROW(arguments, NUMBER(slice),
                TEXT(argument.type == ARGUMENT_SUBMITS ? "submits"
                     : argument.type == ARGUMENT_AWAITS
                         ? "awaits"
                         : catalog_text(work->catalog, argument.name)),
                value);
    }
}

static void add_slice(struct filling *work, uint64_t id, uint32_t track, uint32_t function_id,
                      uint64_t start_ns, uint64_t end_ns)
{
    const struct function_item *function = function_at(work->catalog, function_id);
    const number_vec *open = VEC_REACH(work->open, track);
    start_ns = MAX(start_ns, work->part->filter->from_ns);
    end_ns = MIN(end_ns, work->part->filter->to_ns);
    if (start_ns <= end_ns)
        ADD_ROW(slices, NUMBER(id), NUMBER_IF(open->count, open->count ? VEC_LAST(*open) : 0),
                NUMBER(work->first_track + track), STRING(function->name),
                STRING(module_at(work->catalog, function->module)->name), STRING(function->source),
                NUMBER(run_ns(work, start_ns)), NUMBER(excess(end_ns, start_ns)));
}

static void on_open(void *context, uint32_t track, UNUSED struct slice *slice,
                    UNUSED const struct slice *parent, struct bytes arguments)
{
    struct filling *work = context;
    number_vec *open = VEC_REACH(work->open, track);
    VEC_PUSH(*open, ++work->slices);
    add_arguments(work, work->slices, arguments);
}

static void on_close(void *context, uint32_t track, struct slice *slice, struct moment end,
                     struct bytes arguments)
{
    struct filling *work = context;
    uint64_t id = work->open.items[track].items[--work->open.items[track].count];
    add_arguments(work, id, arguments);
    add_slice(work, id, track, slice->function, slice->start.ns, end.ns);
}

static void add_wait(struct filling *work, const struct event *event)
{
    struct wait wait = wait_read(event);
    const struct filter *filter = work->part->filter;
    uint64_t start_ns = MAX(wait.start_ns, filter->from_ns),
             end_ns = MIN(wait.end_ns, filter->to_ns);
    if (wait.flags & WAIT_PART || start_ns > end_ns)
        return;
    uint64_t waited_ns = start_ns == end_ns
                             ? 0
                             : (uint64_t)((__uint128_t)wait.waited_ns * (end_ns - start_ns) /
                                          (wait.end_ns - wait.start_ns));
    ADD_ROW(wait_events, NUMBER(work->first_track + event->track), TEXT(wait_kind_name(wait.kind)),
            NUMBER(run_ns(work, start_ns)), NUMBER(end_ns - start_ns),
            NUMBER_IF(wait.object, wait.object & INT64_MAX),
            NUMBER_IF(event->id, work->first_stack + event->id),
            NUMBER_IF(wait.waker, work->first_track + wait.waker),
            NUMBER_IF(wait.waker, run_ns(work, wait.waker_ns)), NUMBER(wait.count),
            NUMBER(waited_ns), NUMBER((wait.flags & WAIT_SPINS) != 0),
            NUMBER((wait.flags & WAIT_UNFINISHED) != 0));
}

static void take_event(void *context, const struct event *event)
{
    struct filling *work = context;
    const struct filter *filter = work->part->filter;
    if (!filter->tracks[event->track])
        return;
    nesting_take(&work->nesting, event);
    if (event->kind == EVENT_BLOCKED)
        add_wait(work, event);
    bool in_range = event->ns >= filter->from_ns && event->ns <= filter->to_ns,
         is_sample = event->kind == EVENT_SAMPLE;
    const number_vec *open = VEC_REACH(work->open, event->track);
    uint64_t end_ns = MIN(event->ns, filter->to_ns),
             blocked_ns =
                 event->kind == EVENT_BLOCKED
                     ? excess(end_ns, MAX(excess(event->ns, event->value), filter->from_ns))
                     : 0;
    if ((in_range && is_sample) || blocked_ns) {
        ADD_ROW(samples, NUMBER(work->first_track + event->track), NUMBER(run_ns(work, end_ns)),
                NUMBER(is_sample ? event->value : 0), NUMBER(blocked_ns),
                NUMBER(work->first_stack + event->id));
    } else if (in_range && event->kind == EVENT_COUNTER) {
        const struct counter_item *counter = counter_at(work->catalog, event->id);
        ADD_ROW(readings, NUMBER(work->first_track + counter->track), STRING(counter->name),
                NUMBER(run_ns(work, event->ns)), {VALUE_REAL, .number = event->value});
    } else if (event->kind == EVENT_DETAIL && open->count) {
        add_arguments(work, VEC_LAST(*open), event->arguments);
    } else if (event->kind == EVENT_INSTANT || event->kind == EVENT_OPERATION) {
        struct operation operation =
            event->kind == EVENT_OPERATION
                ? operation_read(event)
                : (struct operation){.start_ns = event->ns, .arguments = event->arguments};
        add_slice(work, ++work->slices, event->track, event->id, operation.start_ns,
                  operation.start_ns + operation.duration_ns);
        add_arguments(work, work->slices, operation.arguments);
        if (operation.id)
            ADD_ROW(arguments, NUMBER(work->slices), TEXT("work"), NUMBER(operation.id));
    }
}

static void add_catalog(struct filling *work)
{
    static const char *const kinds[] = {"system", "process", "thread", "queue"};
    const struct catalog *catalog = work->catalog;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id),
                                *process = track->kind >= TRACK_THREAD
                                               ? track_at(catalog, track->parent)
                                               : track;
        ADD_ROW(tracks, NUMBER(work->first_track + id),
                NUMBER_IF(track->parent, work->first_track + track->parent),
                TEXT(kinds[track->kind % COUNT_OF(kinds)]), STRING(track->name),
                TEXT(fact_text(catalog, FACT_HOST)), NUMBER_IF(track->pid, track->pid),
                NUMBER_IF(track->tid, track->tid), NUMBER_IF(process->ranks, process->rank),
                STRING(track->kind == TRACK_QUEUE ? track->command : 0));
    }
    SCOPED(map_free) struct map listed = {0};
    id_vec frames = {0};
    const struct totals *totals = &work->part->totals;
    for (size_t row = 0; row < totals->weights.count + totals->waits.count; row++) {
        uint64_t stack = row < totals->weights.count
                             ? totals->weights.items[row].stack
                             : totals->waits.items[row - totals->weights.count].stack;
        if (map_get(&listed, stack))
            continue;
        map_put(&listed, stack, 1);
        frames_of_stack(catalog, stack, &frames);
        for (size_t i = 0; i < frames.count; i++) {
            const struct frame_item *frame = frame_at(catalog, frames.items[frames.count - 1 - i]);
            const struct function_item *function = function_at(catalog, frame->function);
            ADD_ROW(stacks, NUMBER(work->first_stack + stack), NUMBER(i), STRING(function->name),
                    STRING(module_at(catalog, function->module)->name), STRING(frame->file),
                    NUMBER_IF(frame->file, frame->line));
        }
    }
    VEC_FREE(frames);
}

void database_add_events(struct database *database)
{
    struct filling work = {.database = database, .start_ns = UINT64_MAX};
#define MAKE(name, columns) \
    work.inserts[TABLE_##name] = database_add_table(database, #name, columns);
    EVENT_TABLES(MAKE)

    VEC_EACH (capture, database->profile->run)
        work.start_ns = MIN(work.start_ns, capture_run_ns(capture, capture->start_ns));
    VEC_EACH (part, database->profile->parts) {
        work.part = part;
        work.catalog = part->catalog;
        work.nesting = (struct nesting){
            .catalog = part->catalog,
            .sink = {.open = on_open, .close = on_close, .finish = NULL, .context = &work}};
        add_catalog(&work);
        capture_replay(part->capture, (struct event_sink){.take = take_event, .context = &work});
        nesting_end(&work.nesting, part->capture->end_ns);
        work.first_track += track_count(part->catalog);
        work.first_stack += stack_count(part->catalog);
    }
    VEC_EACH (open, work.open)
        VEC_FREE(*open);
    VEC_FREE(work.open);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        sqlite3_finalize(work.inserts[i]);
    // A slice's arguments are written before it is known to reach into the time range.
    if (profile_cuts_tallies(database->profile))
        database_execute(database,
                         "delete from arguments where slice not in (select id from slices)");
}
