// What a click on a slice shows: its arguments, its stack, and where its arrows lead.
#include <inttypes.h>
#include <stdarg.h>

#include "analysis/summaries/frames.h"
#include "capture/nesting.h"
#include "capture/operation.h"
#include "capture/python_event.h"
#include "capture/wait.h"
#include "export/timeline/names.h"
#include "export/timeline/partners.h"
#include "export/timeline/seek.h"

// These fill the panel many times over.
#define MOST_ARGUMENT_BYTES (16 * KIB)
#define MOST_FRAMES 256

// Times are by the capture's clock.
struct found {
    bool exists, is_open;
    uint64_t start_ns, end_ns;
    struct event event; // unless it is a call. Its arguments are in `arguments`
    struct buffer arguments;
    uint32_t stack; // or else the traced calls stand in for it
    id_vec calls;   // outermost first, with itself
};

struct slice_search {
    const struct slice_question *question;
    struct timeline_part *part;
    uint64_t from_ns, to_ns;
    struct nesting nesting;
    id_vec open;
    struct found candidate, best; // the first is the call that is open at the question's depth
    uint64_t read_from_ns;
    bool is_ending;
};

static void found_free(struct found *found)
{
    buffer_free(&found->arguments);
    VEC_FREE(found->calls);
}

static void add_arguments(struct found *found, struct bytes arguments)
{
    if (found->arguments.count < MOST_ARGUMENT_BYTES)
        buffer_append(&found->arguments, arguments.data, arguments.size);
}

static bool is_better(const struct slice_search *search, uint32_t name, uint64_t start_ns,
                      uint64_t end_ns)
{
    const struct found *best = &search->best;
    return name == search->question->name && end_ns >= search->from_ns &&
           start_ns <= search->to_ns &&
           (!best->exists || end_ns - start_ns > best->end_ns - best->start_ns);
}

static void on_open(void *context, UNUSED uint32_t track, struct slice *slice,
                    UNUSED const struct slice *parent, struct bytes arguments)
{
    struct slice_search *search = context;
    struct found *candidate = &search->candidate;
    if (search->open.count == search->question->depth) {
        candidate->exists = slice->start.ns <= search->to_ns;
        candidate->stack = 0;
        candidate->arguments.count = 0;
        add_arguments(candidate, arguments);
    }
    VEC_PUSH(search->open, slice->function);
}

static void on_close(void *context, UNUSED uint32_t track, struct slice *slice, struct moment end,
                     struct bytes arguments)
{
    struct slice_search *search = context;
    struct found *candidate = &search->candidate;
    if (--search->open.count != search->question->depth)
        return;
    if (is_better(search, box_name(NAME_OF_FUNCTION, slice->function), slice->start.ns, end.ns)) {
        add_arguments(candidate, arguments);
        candidate->start_ns = slice->start.ns;
        candidate->end_ns = end.ns;
        candidate->is_open = search->is_ending;
        candidate->calls.count = 0;
        for (size_t i = 0; i <= search->open.count; i++)
            VEC_PUSH(candidate->calls, search->open.items[i]);
        struct found worse = search->best;
        search->best = *candidate;
        *candidate = worse;
    }
    candidate->exists = false;
}

static void consider(struct slice_search *search, const struct event *event, uint32_t name,
                     uint64_t start_ns, uint64_t end_ns)
{
    struct found *best = &search->best;
    if (!is_better(search, name, start_ns, end_ns))
        return;
    best->exists = true;
    best->start_ns = start_ns;
    best->end_ns = end_ns;
    best->event = *event;
    best->stack = event->kind == EVENT_BLOCKED || event->kind == EVENT_PYTHON ? event->id : 0;
    best->arguments.count = 0;
    add_arguments(best, event->arguments);
    best->event.arguments = buffer_bytes(&best->arguments);
}

static void take_for_call(struct slice_search *search, const struct event *event)
{
    nesting_take(&search->nesting, event);
    if (!search->candidate.exists || search->open.count != search->question->depth + 1)
        return;
    // Nothing else tells where a hooked function was called from, or where a region's code is.
    const struct function_item *function =
        function_at(search->part->catalog, VEC_LAST(search->open));
    if ((event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED) &&
        (function_is_hooked(function) || function->kind == FUNCTION_REGION))
        search->candidate.stack = event->id;
    else if (event->kind == EVENT_DETAIL)
        add_arguments(&search->candidate, event->arguments);
}

static void take_event(void *context, const struct event *event)
{
    struct slice_search *search = context;
    enum row_kind row = search->question->row;
    if (row == ROW_CALLS && event->kind == EVENT_OPERATION) {
        struct operation operation = operation_read(event);
        consider(search, event, box_name(NAME_OF_FUNCTION, event->id), operation.start_ns,
                 operation.start_ns + operation.duration_ns);
    } else if (row == ROW_CALLS) {
        take_for_call(search, event);
    } else if (row == ROW_WAITS && event->kind == EVENT_BLOCKED) {
        struct wait wait = wait_read(event);
        if (!(wait.flags & (WAIT_SUM | WAIT_PART)))
            consider(search, event, box_name(NAME_OF_WAIT, wait.kind), wait.start_ns, wait.end_ns);
    } else if (row == ROW_PYTHON && event->kind == EVENT_PYTHON) {
        struct python_event python = python_event_read(event);
        consider(search, event,
                 python.kind == PYTHON_COLLECTION ? box_name(NAME_OF_OTHER, OTHER_COLLECTION)
                                                  : box_name(NAME_OF_CALLBACK, python.name),
                 python.start_ns, python.end_ns);
    } else if (row == ROW_MARKS && (event->kind == EVENT_INSTANT || event->kind == EVENT_LOSS)) {
        consider(search, event,
                 event->kind == EVENT_LOSS ? box_name(NAME_OF_OTHER, OTHER_LOSS)
                                           : box_name(NAME_OF_FUNCTION, event->id),
                 event->ns, event->ns);
    }
}

static void take_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    if (((const struct slice_search *)context)->question->row != ROW_CALLS)
        skip_calls(NULL, decoder, before_ns);
}

static bool is_settled(void *context)
{
    const struct slice_search *search = context;
    return search->best.exists && !search->candidate.exists;
}

static void run_search(struct slice_search *search, uint64_t ahead_work)
{
    struct timeline_part *part = search->part;
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(part->catalog));
    wanted[search->question->track] = true;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(part->catalog, wanted);
    search->nesting = (struct nesting){
        .catalog = part->catalog, .sink = {.open = on_open, .close = on_close, .context = search}};
    struct event_sink sink = {.take = take_event, .take_calls = take_calls, .context = search};
    struct seek seek;
    part->timeline->work = 0;
    if (!seek_open(&seek, part, groups, sink, search->from_ns))
        return;
    while (seek_step(&seek, search->to_ns + 1) && seek.read_ns <= search->to_ns &&
           part->timeline->work < ANSWER_WORK && !is_settled(search))
        continue;
    seek_ahead(&seek, ahead_work, is_settled);
    search->read_from_ns = seek.restored_ns;
    search->is_ending = seek.next_ns != UINT64_MAX;
    nesting_end(&search->nesting, search->is_ending ? seek.read_ns : part->capture->end_ns);
    seek_close(&seek);
    found_free(&search->candidate);
    VEC_FREE(search->open);
}

// A call that began in an earlier segment comes without its first arguments.
static void add_first_arguments(struct slice_search *search)
{
    struct found *found = &search->best;
    struct slice_search first = {.question = search->question,
                                 .part = search->part,
                                 .from_ns = found->start_ns,
                                 .to_ns = found->start_ns};
    run_search(&first, 0);
    if (first.best.start_ns == found->start_ns) {
        add_arguments(&first.best, buffer_bytes(&found->arguments));
        found->arguments.count = 0;
        add_arguments(found, buffer_bytes(&first.best.arguments));
    }
    found_free(&first.best);
}

static void write_fact(struct json_writer *json, const char *name, const char *text)
{
    json_begin_array(json, NULL);
    json_put_name(json, NULL, name);
    json_put_text(json, NULL, text);
    json_end_array(json);
}

PRINTF_LIKE(3)
static void print_fact(struct json_writer *json, const char *name, const char *format, ...)
{
    char text[64];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    write_fact(json, name, text);
}

static void write_argument(const struct catalog *catalog, const struct argument *argument,
                           struct json_writer *json)
{
    const char *name = catalog_text(catalog, argument->name);
    if (argument->type == ARGUMENT_INT) {
        print_fact(json, name, "%" PRId64, (int64_t)argument->value);
    } else if (argument->type == ARGUMENT_UINT || argument->type == ARGUMENT_AMOUNT) {
        print_fact(json, name, "%" PRIu64, argument->value);
    } else if (argument->type == ARGUMENT_DOUBLE) {
        print_fact(json, name, "%.15g", double_from_bits(argument->value));
    } else if (argument->type == ARGUMENT_POINTER) {
        print_fact(json, name, "%#" PRIx64, argument->value);
    } else if (argument->type == ARGUMENT_BOOL) {
        write_fact(json, name, argument->value ? "true" : "false");
    } else if (argument->type == ARGUMENT_NAME) {
        write_fact(json, name, catalog_text(catalog, argument->value));
    } else if (argument->type == ARGUMENT_STRING) {
        SCOPED_MEMORY char *text =
            text_copy_part((const char *)argument->text.data, argument->text.size);
        write_fact(json, name, text);
    }
}

static void write_arguments(const struct catalog *catalog, struct found *found,
                            struct bytes arguments, struct json_writer *json)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        write_argument(catalog, &argument, json);
        if (argument.type == ARGUMENT_KEY && argument.value < stack_count(catalog) &&
            text_equal(catalog_text(catalog, argument.name), ARG_SITE))
            found->stack = (uint32_t)argument.value;
    }
}

static void describe_wait(const struct timeline_part *part, const struct event *event,
                          partner_vec *partners, struct json_writer *json)
{
    struct wait wait = wait_read(event);
    if (wait.object)
        print_fact(json, "object", "%#" PRIx64, wait.object);
    if (wait.flags & WAIT_SPINS)
        write_fact(json, "spins", "true");
    if (wait.flags & WAIT_UNFINISHED)
        write_fact(json, "unfinished", "true");
    if (wait.waker)
        VEC_PUSH(*partners, {.role = "ended by",
                             .part = part,
                             .track = wait.waker,
                             .ns = wait.waker_ns,
                             .is_cause = true});
}

static void describe_python(const struct event *event, struct json_writer *json)
{
    struct python_event python = python_event_read(event);
    SCOPED_MEMORY char *task =
        python.task_name.size
            ? text_copy_part((const char *)python.task_name.data, python.task_name.size)
            : NULL;
    if (python.kind == PYTHON_COLLECTION) {
        print_fact(json, "generation", "%" PRIu64, python.generation);
        print_fact(json, "freed", "%" PRIu64, python.freed);
    } else if (task) {
        write_fact(json, "task", task);
    }
}

// Writes its arguments. False if it may have more partners.
static bool describe(struct slice_search *search, partner_vec *partners, struct json_writer *json)
{
    struct found *found = &search->best;
    struct timeline_part *part = search->part;
    const struct event *event = &found->event;
    if (event->kind == EVENT_BLOCKED) {
        describe_wait(part, event, partners, json);
    } else if (event->kind == EVENT_PYTHON) {
        describe_python(event, json);
    } else if (event->kind == EVENT_LOSS) {
        print_fact(json, "count", "%" PRIu64, event->value);
    } else if (event->kind == EVENT_OPERATION) {
        struct operation operation = operation_read(event);
        write_arguments(part->catalog, found, operation.arguments, json);
        if (operation.launcher && operation.launcher < track_count(part->catalog))
            VEC_PUSH(*partners, {.role = "launched by",
                                 .part = part,
                                 .track = (uint32_t)operation.launcher,
                                 .ns = excess(operation.start_ns, operation.delay_ns),
                                 .is_cause = true});
    } else {
        write_arguments(part->catalog, found, buffer_bytes(&found->arguments), json);
        part->timeline->work = 0;
        return partners_find(partners, part, search->question->track, found->start_ns,
                             found->end_ns, buffer_bytes(&found->arguments));
    }
    return true;
}

static void write_partner(const struct partner *partner, uint64_t near_ns, struct json_writer *json)
{
    const struct catalog *catalog = partner->part->catalog;
    const struct track_item *track = track_at(catalog, partner->track),
                            *process = track_at(catalog, track->parent);
    json_begin_object(json, NULL);
    json_put_text(json, "role", partner->role);
    json_put_number(json, "capture", partner->part->index);
    json_put_number(json, "track", partner->track);
    json_put_name(json, "name", catalog_text(catalog, track->name));
    json_put_number(json, "tid", track->tid);
    if (process->ranks)
        json_put_number(json, "rank", process->rank);
    json_put_number(json, "time",
                    to_timeline(part_clock_near(partner->part, near_ns), partner->ns));
    json_put_flag(json, "isCause", partner->is_cause);
    json_end_object(json);
}

static void write_frame(const struct catalog *catalog, struct frame_item frame,
                        struct json_writer *json)
{
    const struct function_item *function = function_at(catalog, frame.function);
    json_begin_object(json, NULL);
    json_put_name(json, "name", catalog_text(catalog, function->name));
    json_put_name(json, "module", function_module_name(catalog, frame.function));
    json_put_text(json, "file", catalog_text(catalog, frame.file ? frame.file : function->file));
    json_put_number(json, "line", frame.file ? frame.line : function->line);
    json_put_text(json, "style", function_style(catalog, frame.function));
    json_end_object(json);
}

// Innermost first.
static void write_frames(const struct catalog *catalog, uint64_t stack, const id_vec *calls,
                         struct json_writer *json)
{
    id_vec frames = {0};
    frames_of_stack(catalog, stack, &frames);
    size_t count = stack ? frames.count : calls->count;
    json_begin_array(json, "frames");
    // A box of the flame chart is known by its depth, so it is the inner frames that are cut.
    for (size_t i = MIN(count, MOST_FRAMES); i--;)
        write_frame(catalog,
                    stack ? *frame_at(catalog, frames.items[i])
                          : (struct frame_item){.function = calls->items[i]},
                    json);
    json_end_array(json);
    VEC_FREE(frames);
}

void timeline_write_stack(const struct catalog *catalog, uint64_t stack, struct json_writer *json)
{
    json_begin_object(json, NULL);
    write_frames(catalog, stack, &(id_vec){0}, json);
    json_end_object(json);
}

void timeline_write_slice(struct timeline *timeline, const struct slice_question *question,
                          struct json_writer *json)
{
    struct timeline_part *part = &timeline->parts[question->capture];
    struct part_clock clock = part_clock_near(part, question->from_ns);
    struct slice_search search = {.question = question,
                                  .part = part,
                                  .from_ns = to_capture(clock, question->from_ns),
                                  .to_ns = to_capture(clock, question->to_ns)};
    struct found *found = &search.best;
    run_search(&search, ANSWER_WORK);
    if (found->calls.count && found->start_ns < search.read_from_ns)
        add_first_arguments(&search);
    json_begin_object(json, NULL);
    if (found->exists) {
        partner_vec partners = {0};
        json_put_number(json, "start", to_timeline(clock, found->start_ns));
        json_put_number(json, "end", to_timeline(clock, found->end_ns));
        json_put_flag(json, "isOpen", found->is_open);
        json_put_flag(json, "hasInnerStack",
                      found->stack && found->calls.count &&
                          function_at(part->catalog, VEC_LAST(found->calls))->kind ==
                              FUNCTION_REGION);
        json_begin_array(json, "arguments");
        bool has_all = describe(&search, &partners, json);
        json_end_array(json);
        json_put_flag(json, "hasAllPartners", has_all);
        json_begin_array(json, "partners");
        VEC_EACH (partner, partners)
            write_partner(partner, question->from_ns, json);
        json_end_array(json);
        VEC_FREE(partners);
    }
    write_frames(part->catalog, found->stack, &found->calls, json);
    json_end_object(json);
    found_free(found);
}
