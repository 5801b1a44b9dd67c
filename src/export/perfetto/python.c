#include "export/perfetto/python.h"

#include <inttypes.h>

#include "analysis/python/recent_stacks.h"
#include "analysis/python/startup.h"
#include "analysis/summaries/frames.h"
#include "bare/text.h"
#include "capture/python_event.h"
#include "export/perfetto/slices.h"

enum row_kind { ROW_GIL, ROW_COLLECTOR, ROW_EVENT_LOOP, ROW_STARTUP, ROW_KINDS };

static const struct {
    const char *title, *category;
} row_kinds[ROW_KINDS] = {
    [ROW_GIL] = {.title = "GIL", .category = "gil"},
    [ROW_COLLECTOR] = {.title = "garbage collector", .category = "gc"},
    [ROW_EVENT_LOOP] = {.title = "event loop", .category = "asyncio"},
    [ROW_STARTUP] = {.title = "start-up", .category = "startup"},
};

struct python_thread {
    struct slice_row rows[ROW_KINDS];
    uint64_t charted_until_ns;
};

struct python_rows {
    struct trace *trace;
    struct python_thread *threads; // by track
    struct recent_stacks recent;
    struct map steady_stacks; // those known to be no part of start-up
    struct startup startup;
    struct buffer arguments;
    id_vec names;
};

struct python_rows *python_rows_begin(struct trace *trace)
{
    struct python_rows *rows = NEW(struct python_rows);
    rows->trace = trace;
    rows->threads = NEW_ARRAY(struct python_thread, track_count(trace->catalog));
    recent_stacks_init(&rows->recent, trace->catalog);
    return rows;
}

static struct slice_row *row_of(struct python_rows *rows, uint32_t track, enum row_kind kind)
{
    const struct catalog *catalog = rows->trace->catalog;
    struct slice_row *row = &rows->threads[track].rows[kind];
    row->track = track;
    if (!row->title)
        row->title = text_format("%s %s", catalog_text(catalog, track_at(catalog, track)->name),
                                 row_kinds[kind].title);
    return row;
}

static void open_slice(struct python_rows *rows, uint32_t track, enum row_kind kind, uint32_t name,
                       uint64_t ns)
{
    slice_row_open(row_of(rows, track, kind), name,
                   CATEGORY_SOURCES + trace_string(rows->trace, row_kinds[kind].category), ns,
                   buffer_bytes(&rows->arguments));
    rows->arguments.count = 0;
}

static void write_slice(struct python_rows *rows, const struct event *event, enum row_kind kind,
                        uint32_t name, uint64_t start_ns)
{
    open_slice(rows, event->track, kind, name, start_ns);
    slice_row_close(rows->trace, row_of(rows, event->track, kind), event->ns, (struct bytes){0});
}

static void add_number(struct python_rows *rows, const char *name, uint64_t value)
{
    argument_write(&rows->arguments, &(struct argument){.name = trace_string(rows->trace, name),
                                                        .type = ARGUMENT_UINT,
                                                        .value = value});
}

static void add_bytes(struct python_rows *rows, const char *name, struct bytes text)
{
    if (text.size)
        argument_write(&rows->arguments, &(struct argument){.name = trace_string(rows->trace, name),
                                                            .type = ARGUMENT_STRING,
                                                            .text = text});
}

static void add_text(struct python_rows *rows, const char *name, const char *text)
{
    add_bytes(rows, name, (struct bytes){.data = (const uint8_t *)text, .size = strlen(text)});
}

// The innermost Python frame.
static void add_line(struct python_rows *rows, const char *name, uint64_t stack)
{
    const struct catalog *catalog = rows->trace->catalog;
    for (; stack; stack = stack_at(catalog, stack)->caller) {
        const struct frame_item *frame =
            frame_at(catalog, location_at(catalog, stack_at(catalog, stack)->location)->frame);
        const struct function_item *function = function_at(catalog, frame->function);
        if (function->kind != FUNCTION_PYTHON)
            continue;
        SCOPED_MEMORY char *text =
            text_format("%s (%s:%" PRIu64 ")", catalog_text(catalog, function->name),
                        text_base_name(catalog_text(catalog, frame->file)), frame->line);
        add_text(rows, name, text);
        return;
    }
}

static void write_gil_wait(struct python_rows *rows, const struct event *event)
{
    const struct catalog *catalog = rows->trace->catalog;
    struct wait wait = wait_read(event);
    if (wait.kind != WAIT_GIL || wait.flags & (WAIT_PART | WAIT_SUM))
        return;
    if (wait.waker && wait.waker < track_count(catalog))
        add_text(rows, "holder", catalog_text(catalog, track_at(catalog, wait.waker)->name));
    add_line(rows, "holder_ran", recent_stack_of_holder(&rows->recent, &wait));
    write_slice(rows, event, ROW_GIL, trace_string(rows->trace, "GIL wait"), wait.start_ns);
}

static void write_python_event(struct python_rows *rows, const struct event *event)
{
    struct python_event python = python_event_read(event);
    if (python.kind == PYTHON_COLLECTION) {
        add_number(rows, "generation", python.generation);
        add_number(rows, "freed", python.freed);
        add_line(rows, "line", python.stack);
        write_slice(rows, event, ROW_COLLECTOR, trace_string(rows->trace, COLLECTOR_FRAME_NAME),
                    python.start_ns);
    } else if (python.kind == PYTHON_CALLBACK) {
        add_bytes(rows, "task", python.task_name);
        write_slice(rows, event, ROW_EVENT_LOOP, (uint32_t)python.name, python.start_ns);
    }
}

void python_rows_take(struct python_rows *rows, const struct event *event)
{
    recent_stacks_take(&rows->recent, event);
    if (!rows->trace->filter->tracks[event->track])
        return;
    if (event->kind == EVENT_BLOCKED)
        write_gil_wait(rows, event);
    else if (event->kind == EVENT_PYTHON)
        write_python_event(rows, event);
}

static void name_phases(struct python_rows *rows, uint32_t stack)
{
    rows->names.count = 0;
    if (map_get(&rows->steady_stacks, stack))
        return;
    startup_of_stack(rows->trace->catalog, stack, &rows->startup);
    if (!rows->startup.phase)
        map_put(&rows->steady_stacks, stack, 1);
    else if (!rows->startup.modules.count)
        VEC_PUSH(rows->names,
                 trace_string(rows->trace, rows->startup.name ? rows->startup.name : "import"));
    VEC_EACH (body, rows->startup.modules) {
        SCOPED_MEMORY char *name =
            text_format("import %s", function_module_name(rows->trace->catalog, *body));
        VEC_PUSH(rows->names, trace_string(rows->trace, name));
    }
}

static void cut_startup(struct python_rows *rows, struct python_thread *thread, size_t depth)
{
    while (thread->rows[ROW_STARTUP].open.count > depth)
        slice_row_close(rows->trace, &thread->rows[ROW_STARTUP], thread->charted_until_ns,
                        (struct bytes){0});
}

// A sample stands for the time before it. Phases that it shares with the last one go on.
void python_rows_chart(struct python_rows *rows, const struct event *event)
{
    struct python_thread *thread = &rows->threads[event->track];
    const struct slice_row *row = &thread->rows[ROW_STARTUP];
    uint64_t start_ns = MAX(MAX(excess(event->ns, event->value), thread->charted_until_ns),
                            track_at(rows->trace->catalog, event->track)->start_ns);
    if (start_ns >= event->ns)
        return;
    name_phases(rows, event->id);
    size_t shared = 0;
    while (shared < MIN(rows->names.count, row->open.count) &&
           row->open.items[shared].name == rows->names.items[shared])
        shared++;
    cut_startup(rows, thread, shared);
    for (size_t i = shared; i < rows->names.count; i++)
        open_slice(rows, event->track, ROW_STARTUP, rows->names.items[i], start_ns);
    thread->charted_until_ns = event->ns;
}

void python_rows_end(struct python_rows *rows)
{
    for (uint32_t track = 0; track < track_count(rows->trace->catalog); track++) {
        cut_startup(rows, &rows->threads[track], 0);
        for (size_t kind = 0; kind < ROW_KINDS; kind++)
            slice_row_free(&rows->threads[track].rows[kind]);
    }
    recent_stacks_free(&rows->recent);
    map_free(&rows->steady_stacks);
    VEC_FREE(rows->startup.modules);
    VEC_FREE(rows->names);
    buffer_free(&rows->arguments);
    free(rows->threads);
    free(rows);
}
