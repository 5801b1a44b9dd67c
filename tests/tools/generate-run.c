// Writes captures from the text that tests/timeline makes, through kymo's own writer.
//
//     generate-run FOLDER < TEXT
//
// A line is a word and FIELD=VALUE pairs. The fields are those of the structs below and of
// capture/catalog.h, and each kind of item is numbered from 1 in the order of its lines.
//
//     capture host='node0 end_ns=900        begins a capture
//     fact name='sampling_hz value=1000
//     track kind=TRACK_THREAD start_ns=@0   an item of the catalog
//     repeat track=3 count=5 period_ns=100 events=2   of the events that follow on that track
//     event track=3 ns=40 kind=EVENT_BEGIN id=1 message:ARGUMENT_LINK_FROM=77+
//     mark ns=500                           as the recorder's, twice a second
//     write                                 ends it
//
// A value is a number, a constant, 'text with %20 escapes, or @ and a time, which is put on the
// node's clock as those of events are. A + behind an argument adds the number of the repetition.
#include <fcntl.h>
#include <stdio.h>

#include "capture/epochs/tallies.h"
#include "capture/operation.h"
#include "capture/python_event.h"
#include "capture/snapshot/snapshot.h"
#include "capture/wait.h"
#include "capture/writer.h"

// Leaves room for clocks that are behind.
#define START_NS (1000 * NS_PER_S)

struct capture_line {
    uint64_t host, end_ns, skew_ns, drift_ppm, summary_only, detail_bytes;
};

struct mark_line {
    uint64_t ns;
};

struct repeat_line {
    uint64_t track, count, period_ns, events;
    size_t first_event;
};

struct planned_argument {
    struct argument argument;
    bool counts_repetitions;
};

// Its kind and flags are numbers here, as all fields of a line are. It ends at the event's time.
struct wait_line {
    uint64_t is_given, kind, flags, object, waker, length_ns, latency_ns, count, waited_ns;
};

struct event_line {
    uint64_t track, ns, kind, id, sp, value, detail;
    uint64_t cut; // a chunk ends behind it
    struct operation operation;
    struct wait_line wait;
    struct python_event python;
    VEC(struct planned_argument) arguments;
};

struct track_plan {
    VEC(struct event_line) events;
    VEC(struct repeat_line) repeats;
    struct stream *stream;
    size_t next_event, next_repeat;
    uint64_t repetition;
};

struct node {
    struct writer writer;
    struct capture_line capture;
    VEC(struct track_plan) tracks;
    number_vec marks_ns;
    uint64_t settled_ns;
    struct buffer arguments;
};

// clang-format off
#define CONSTANTS(X) \
    X(TRACK_SYSTEM) X(TRACK_PROCESS) X(TRACK_THREAD) X(TRACK_QUEUE) \
    X(SNAPSHOT_LAST) X(SNAPSHOT_CANCELLED) \
    X(THREAD_RUNNING) X(THREAD_SLEEPING) X(THREAD_UNINTERRUPTIBLE) X(THREAD_STOPPED) \
    X(TARGET_HOLDER) X(TARGET_ENDING) X(TARGET_PEER) X(TARGET_ABSENT) \
    X(DETAIL_WITHOUT_MPI) X(ENDING_EXITED) X(ENDING_SIGNALED) \
    X(FUNCTION_CODE) X(FUNCTION_REGION) X(FUNCTION_LOOP) X(FUNCTION_INSTANT) X(FUNCTION_PROGRESS) \
    X(FUNCTION_WAIT) X(FUNCTION_PYTHON) X(FUNCTION_OPERATION) \
    X(EVENT_ENTER) X(EVENT_EXIT) X(EVENT_TAIL_EXIT) X(EVENT_UNWOUND) X(EVENT_BEGIN) X(EVENT_END) \
    X(EVENT_INSTANT) X(EVENT_COUNTER) X(EVENT_SAMPLE) X(EVENT_BLOCKED) X(EVENT_DETAIL) \
    X(EVENT_SWITCH) X(EVENT_DEMOTED) X(EVENT_LOSS) X(EVENT_CLOSE) X(EVENT_CHARGE) \
    X(EVENT_OPERATION) X(EVENT_PYTHON) \
    X(ARGUMENT_INT) X(ARGUMENT_UINT) X(ARGUMENT_DOUBLE) X(ARGUMENT_POINTER) X(ARGUMENT_BOOL) \
    X(ARGUMENT_NAME) X(ARGUMENT_AMOUNT) X(ARGUMENT_LINK_FROM) X(ARGUMENT_LINK_TO) X(ARGUMENT_KEY) \
    X(ARGUMENT_SUBMITS) X(ARGUMENT_AWAITS) \
    X(COLLECTIVE_LOOSE) X(COLLECTIVE_OF_ALL) X(COLLECTIVE_NEEDS_ROOT) X(COLLECTIVE_AS_ROOT) \
    X(COLLECTIVE_TO_ROOT) X(COLLECTIVE_OF_INIT) X(COLLECTIVE_OF_FINALIZE) \
    X(OPERATION_KERNEL) X(OPERATION_COPY) X(OPERATION_RANGE) \
    X(TALLY_FAULTS) X(TALLY_CALLS) X(TALLY_LOCK) X(TALLY_HEAP) X(TALLY_REGION) X(TALLY_IO_SITE) \
    X(TALLY_DEVICE_MEMORY) X(TALLY_UNIFIED) X(MEMORY_DEVICE) X(MEMORY_PINNED) X(MEMORY_MANAGED)


#define ITEM_LINES(X) \
    X(module) X(function) X(frame) X(location) X(stack) X(track) X(counter) X(tally) X(file) \
    X(fault) X(detail) X(snapshot) X(state) X(target) X(published) X(stall)

#define FIELD(type, name) {#type, #name, offsetof(struct type, name)}
#define VALUE(type, index) {#type, #index, offsetof(struct type, values[index])}
#define SNAPSHOT_FIELD(what, name) FIELD(snapshot_item, name),
#define STATE_FIELD(what, name) FIELD(state_item, name),
#define TARGET_FIELD(what, name) FIELD(target_item, name),
#define STALL_FIELD(what, name) FIELD(stall_item, name),
#define PUBLISHED_FIELD(what, name) FIELD(published_item, name),

static const struct {
    const char *type, *name;
    size_t offset;
} fields[] = {
    SNAPSHOT_FIELDS(SNAPSHOT_FIELD) STATE_FIELDS(STATE_FIELD) TARGET_FIELDS(TARGET_FIELD)
    PUBLISHED_FIELDS(PUBLISHED_FIELD) STALL_FIELDS(STALL_FIELD)
    FIELD(track_item, device_id),
    VALUE(tally_item, UNIFIED_TO_DEVICE), VALUE(tally_item, UNIFIED_TO_HOST),
    VALUE(tally_item, UNIFIED_DEVICE_FAULTS), VALUE(tally_item, UNIFIED_TIME),
    FIELD(track_item, ending), FIELD(track_item, status), FIELD(fault_item, track),
    FIELD(fault_item, ns), FIELD(fault_item, stack), FIELD(fault_item, signal),
    FIELD(fault_item, is_fatal),
    FIELD(event_line, track), FIELD(event_line, ns), FIELD(event_line, kind), FIELD(event_line, id),
    FIELD(event_line, sp), FIELD(event_line, value), FIELD(event_line, detail),
    FIELD(event_line, cut), FIELD(event_line, operation.kind), FIELD(event_line, operation.id),
    FIELD(event_line, operation.duration_ns), FIELD(event_line, operation.delay_ns),
    FIELD(event_line, operation.launcher),
    FIELD(event_line, wait.is_given), FIELD(event_line, wait.kind), FIELD(event_line, wait.flags),
    FIELD(event_line, wait.object), FIELD(event_line, wait.waker), FIELD(event_line, wait.length_ns),
    FIELD(event_line, wait.latency_ns), FIELD(event_line, wait.count),
    FIELD(event_line, wait.waited_ns),
    FIELD(event_line, python.generation), FIELD(event_line, python.freed),
    FIELD(event_line, python.name), FIELD(event_line, python.task),
    FIELD(repeat_line, track), FIELD(repeat_line, count), FIELD(repeat_line, period_ns),
    FIELD(repeat_line, events),
    FIELD(mark_line, ns),
    FIELD(capture_line, host), FIELD(capture_line, end_ns), FIELD(capture_line, skew_ns),
    FIELD(capture_line, drift_ppm), FIELD(capture_line, summary_only),
    FIELD(capture_line, detail_bytes), FIELD(detail_item, kind), FIELD(detail_item, start_ns),
    FIELD(detail_item, end_ns),
    FIELD(fact_item, name), FIELD(fact_item, value), FIELD(fact_item, text),
    FIELD(module_item, path), FIELD(module_item, name),
    FIELD(function_item, name), FIELD(function_item, module), FIELD(function_item, kind),
    FIELD(function_item, file), FIELD(function_item, line), FIELD(function_item, source),
    FIELD(function_item, demoted),
    FIELD(frame_item, function), FIELD(frame_item, file), FIELD(frame_item, line),
    FIELD(location_item, module), FIELD(location_item, address), FIELD(location_item, frame),
    FIELD(stack_item, caller), FIELD(stack_item, location),
    FIELD(track_item, parent), FIELD(track_item, kind), FIELD(track_item, name),
    FIELD(track_item, command), FIELD(track_item, pid), FIELD(track_item, tid),
    FIELD(track_item, start_ns), FIELD(track_item, end_ns), FIELD(track_item, stack_low),
    FIELD(track_item, stack_high), FIELD(track_item, user_ns), FIELD(track_item, system_ns),
    FIELD(track_item, peak_bytes), FIELD(track_item, rank), FIELD(track_item, ranks),
    FIELD(track_item, api),
    FIELD(counter_item, track), FIELD(counter_item, name), FIELD(counter_item, unit),
    FIELD(counter_item, holds),
    FIELD(tally_item, track), FIELD(tally_item, kind), FIELD(tally_item, function),
    FIELD(tally_item, name), FIELD(tally_item, subject), FIELD(tally_item, stack),
    FIELD(tally_item, number), FIELD(tally_item, growth),
    FIELD(track_item, minor_faults), FIELD(track_item, growth_bytes), FIELD(track_item, growth_ns),
    VALUE(tally_item, FAULT_SAMPLES), VALUE(tally_item, FAULT_TIME),
    VALUE(tally_item, FAULT_REPEATED_TIME),
    VALUE(tally_item, CALLS_COUNT), VALUE(tally_item, CALLS_TIME),
    VALUE(tally_item, LOCK_WAITS), VALUE(tally_item, LOCK_WAIT_TIME), VALUE(tally_item, LOCK_HOLDS),
    VALUE(tally_item, LOCK_HOLD_TIME), VALUE(tally_item, LOCK_CAUSED_TIME),
    VALUE(tally_item, HEAP_ALLOCATIONS), VALUE(tally_item, HEAP_BYTES), VALUE(tally_item, HEAP_FREES),
    VALUE(tally_item, HEAP_LIVE_BYTES), VALUE(tally_item, HEAP_PEAK_BYTES),
    VALUE(tally_item, REGION_WORK_TIME), VALUE(tally_item, REGION_CALLS),
    VALUE(tally_item, REGION_TIME), VALUE(tally_item, REGION_TEAM_TIME),
    VALUE(tally_item, REGION_NESTED_TIME),
    VALUE(tally_item, SITE_CALLS), VALUE(tally_item, SITE_TIME), VALUE(tally_item, SITE_READ_BYTES),
    VALUE(tally_item, SITE_WRITTEN_BYTES),
    FIELD(file_item, track), FIELD(file_item, path), FIELD(file_item, mount),
    FIELD(file_item, file_system), FIELD(file_item, stack),
    VALUE(file_item, FILE_OPENS), VALUE(file_item, FILE_READS), VALUE(file_item, FILE_READ_BYTES),
    VALUE(file_item, FILE_WRITES), VALUE(file_item, FILE_WRITTEN_BYTES),
    VALUE(file_item, FILE_READ_TIME), VALUE(file_item, FILE_WRITE_TIME),
    VALUE(file_item, FILE_METADATA_TIME), VALUE(file_item, FILE_READ_EXTENT),
    VALUE(file_item, FILE_TRANSFER_PERIOD + 0), VALUE(file_item, FILE_TRANSFER_PERIOD + 1),
    VALUE(file_item, FILE_METADATA_PERIOD + 0), VALUE(file_item, FILE_METADATA_PERIOD + 1),
    VALUE(file_item, FILE_SIZES + 0), VALUE(file_item, FILE_SIZES + 1), VALUE(file_item, FILE_SIZES + 2),
    VALUE(file_item, FILE_SIZES + 3), VALUE(file_item, FILE_SIZES + 4), VALUE(file_item, FILE_SIZES + 5),
};
// clang-format on

static uint64_t by_own_clock(const struct node *node, uint64_t ns)
{
    return START_NS + ns + node->capture.skew_ns +
           (uint64_t)((int64_t)ns * (int64_t)node->capture.drift_ppm / 1000000);
}

static char *unescaped(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++, to++) {
        *to = *from;
        if (*from == '%' && from[1] && from[2]) {
            *to = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
            from += 2;
        }
    }
    *to = 0;
    return text;
}

static struct error *read_value(struct node *node, char *text, uint64_t *value)
{
    if (*text == '\'') {
        *value = catalog_string(&node->writer.catalog, unescaped(text + 1));
        return NULL;
    }
    char *digits = text + (*text == '@'), *end;
    *value = strtoull(digits, &end, 10);
    if (end > digits && !*end) {
        *value = *text == '@' ? by_own_clock(node, *value) : *value;
        return NULL;
    }
#define CONSTANT_ENTRY(name) {#name, name},
#define WAIT_ENTRY(constant, ...) {"WAIT_" #constant, WAIT_##constant},
    static const struct {
        const char *name;
        uint64_t value;
    } constants[] = {CONSTANTS(CONSTANT_ENTRY) WAIT_KINDS(WAIT_ENTRY)};
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (text_equal(text, constants[i].name)) {
            *value = constants[i].value;
            return NULL;
        }
    }
    return error_new("%s is no number, text or known constant", text);
}

static struct error *read_argument(struct node *node, char *name, char *value,
                                   struct event_line *event)
{
    struct planned_argument *planned = VEC_ADD(event->arguments);
    char *type = name;
    planned->argument.name = catalog_string(&node->writer.catalog, unescaped(strsep(&type, ":")));
    planned->counts_repetitions = *value != '\'' && strchr(value, '+');
    TRY(read_value(node, type, &planned->argument.type));
    return read_value(node, planned->counts_repetitions ? strsep(&value, "+") : value,
                      &planned->argument.value);
}

// Only an `event` takes arguments.
static struct error *read_fields(struct node *node, char *words, const char *type, void *item,
                                 struct event_line *event)
{
    for (char *value; (value = strsep(&words, " "));) {
        char *name = strsep(&value, "=");
        if (!value)
            return error_new("%s has no value", name);
        if (event && strchr(name, ':')) {
            TRY(read_argument(node, name, value, event));
            continue;
        }
        size_t i = 0;
        for (unescaped(name);
             !text_equal(fields[i].name, name) || !text_equal(fields[i].type, type);)
            if (++i == COUNT_OF(fields))
                return error_new("struct %s has no known field %s", type, name);
        TRY(read_value(node, value, (uint64_t *)item + fields[i].offset / sizeof(uint64_t)));
    }
    return NULL;
}

#define READ(type, variable)    \
    struct type variable = {0}; \
    TRY(read_fields(node, words, #type, &(variable), NULL))

static void emit(struct node *node, const struct track_plan *track, const struct event_line *line,
                 uint64_t ns)
{
    uint64_t own_ns = by_own_clock(node, ns);
    node->arguments.count = 0;
    if (line->kind == EVENT_OPERATION) {
        struct operation operation = line->operation;
        operation.start_ns = own_ns - operation.duration_ns;
        operation.id += operation.id ? track->repetition : 0;
        operation_write(&node->arguments, &operation, own_ns);
    }
    if (line->kind == EVENT_PYTHON)
        python_event_write(&node->arguments, &line->python);
    if (line->wait.is_given)
        wait_write(&node->arguments,
                   &(struct wait){.kind = (enum wait_kind)line->wait.kind,
                                  .flags = (uint32_t)line->wait.flags,
                                  .start_ns = own_ns - line->wait.length_ns,
                                  .end_ns = own_ns,
                                  .object = line->wait.object,
                                  .waker = (uint32_t)line->wait.waker,
                                  .waker_ns = own_ns - line->wait.latency_ns,
                                  .count = line->wait.count,
                                  .waited_ns = line->wait.waited_ns},
                   own_ns);
    VEC_EACH (planned, line->arguments) {
        struct argument argument = planned->argument;
        argument.value += planned->counts_repetitions ? track->repetition : 0;
        argument_write(&node->arguments, &argument);
    }
    node->writer.lost_events += line->kind == EVENT_LOSS ? line->value : 0;
    stream_emit(&node->writer, track->stream,
                &(struct event){.kind = (enum event_kind)line->kind,
                                .id = (uint32_t)line->id,
                                .detail = (uint32_t)line->detail,
                                .ns = own_ns,
                                .sp = line->sp,
                                .value = line->value,
                                .arguments = buffer_bytes(&node->arguments)});
    if (line->cut)
        writer_flush(&node->writer, by_own_clock(node, node->settled_ns));
}

static void emit_before(struct node *node, struct track_plan *track, uint64_t limit_ns)
{
    while (track->next_event < track->events.count) {
        const struct event_line *event = &track->events.items[track->next_event];
        const struct repeat_line *repeat = track->next_repeat < track->repeats.count
                                               ? &track->repeats.items[track->next_repeat]
                                               : NULL;
        uint64_t ns = event->ns + (repeat ? track->repetition * repeat->period_ns : 0);
        if (ns >= limit_ns)
            return;
        emit(node, track, event, ns);
        if (++track->next_event != (repeat ? repeat->first_event + repeat->events : 0))
            continue;
        if (++track->repetition < repeat->count) {
            track->next_event = repeat->first_event;
        } else {
            track->repetition = 0;
            track->next_repeat++;
        }
    }
}

// The lines give their final values, to which they grow evenly.
static void grow_tallies(struct node *node, const struct catalog *final, uint64_t ns)
{
    struct catalog *catalog = &node->writer.catalog;
    uint64_t end_ns = MAX(node->capture.end_ns, 1);
#define GROWN(value) (uint64_t)((__uint128_t)(value)*MIN(ns, end_ns) / end_ns)
    for (uint32_t id = 1; id < tally_count(final); id++)
        for (size_t i = 0; i < TALLY_VALUES; i++)
            if (tally_value_adds_up(tally_at(final, id), i))
                tally_edit(catalog, id)->values[i] = GROWN(tally_at(final, id)->values[i]);
    for (uint32_t id = 1; id < file_count(final); id++)
        for (size_t i = 0; i < FILE_KEPT_VALUES; i++)
            if (file_value_adds_up(i))
                file_edit(catalog, id)->values[i] = GROWN(file_at(final, id)->values[i]);
}

static struct error *write_events(struct node *node)
{
    SCOPED(catalog_free) struct catalog final;
    catalog_init(&final);
    for (uint32_t id = 1; id < tally_count(&node->writer.catalog); id++)
        tally_add(&final, *tally_at(&node->writer.catalog, id));
    for (uint32_t id = 1; id < file_count(&node->writer.catalog); id++)
        file_add(&final, *file_at(&node->writer.catalog, id));
    grow_tallies(node, &final, 0);
    VEC_EACH (track, node->tracks)
        track->stream = stream_open((uint32_t)(track - node->tracks.items));
    VEC_EACH (mark_ns, node->marks_ns) {
        VEC_EACH (track, node->tracks)
            emit_before(node, track, *mark_ns);
        node->settled_ns = *mark_ns;
        grow_tallies(node, &final, *mark_ns);
        writer_flush(&node->writer, by_own_clock(node, *mark_ns));
    }
    VEC_EACH (track, node->tracks) {
        emit_before(node, track, UINT64_MAX);
        stream_release(track->stream);
        VEC_EACH (event, track->events)
            VEC_FREE(event->arguments);
        VEC_FREE(track->events);
        VEC_FREE(track->repeats);
    }
    grow_tallies(node, &final, UINT64_MAX);
    VEC_FREE(node->tracks);
    VEC_FREE(node->marks_ns);
    buffer_free(&node->arguments);
    struct error *error = writer_close(&node->writer, by_own_clock(node, node->capture.end_ns));
    *node = (struct node){0};
    return error;
}

static struct error *begin_capture(struct node *node, char *words, const char *folder)
{
    // The writer is not open yet, and the host's name needs a catalog.
    catalog_init(&node->writer.catalog);
    TRY(read_fields(node, words, "capture_line", &node->capture, NULL));
    SCOPED_MEMORY char *host = text_copy(catalog_text(&node->writer.catalog, node->capture.host));
    SCOPED_MEMORY char *path = text_format("%s/%s.kymo", folder, host);
    catalog_free(&node->writer.catalog);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0666);
    if (fd < 0)
        return error_errno("cannot create %s", path);
    writer_open(&node->writer, fd, path,
                (struct writer_limits){.summary_only = node->capture.summary_only,
                                       .detail_bytes = node->capture.detail_bytes});
    // Generated events are so regular that, packed, they would take next to none of the budget.
    if (node->capture.detail_bytes)
        ZSTD_CCtx_setParameter(node->writer.packer, ZSTD_c_compressionLevel, ZSTD_minCLevel());
    fact_set_text(&node->writer.catalog, FACT_HOST, host);
    return NULL;
}

static struct error *take_line(struct node *node, char *words, const char *folder)
{
    struct catalog *catalog = &node->writer.catalog;
    const char *word = strsep(&words, " ");
    if (text_equal(word, "capture") != !node->writer.path)
        return error_new("a capture goes from 'capture' to 'write', so %s cannot come here", word);
    if (text_equal(word, "capture"))
        return begin_capture(node, words, folder);
    if (text_equal(word, "write"))
        return write_events(node);
    if (text_equal(word, "event")) {
        struct event_line event = {0};
        TRY(read_fields(node, words, "event_line", &event, &event));
        if (!event.track || event.track >= track_count(catalog))
            return error_new("there is no such track");
        struct track_plan *track = VEC_REACH(node->tracks, event.track);
        VEC_PUSH(track->events, event);
        return NULL;
    }
    if (text_equal(word, "repeat")) {
        READ(repeat_line, repeat);
        struct track_plan *track = VEC_REACH(node->tracks, repeat.track);
        repeat.first_event = track->events.count;
        VEC_PUSH(track->repeats, repeat);
        return NULL;
    }
    if (text_equal(word, "mark")) {
        READ(mark_line, mark);
        VEC_PUSH(node->marks_ns, mark.ns);
        return NULL;
    }
    if (text_equal(word, "fact")) {
        READ(fact_item, fact);
        if (fact.text)
            fact_set_text(catalog, catalog_text(catalog, fact.name),
                          catalog_text(catalog, fact.text));
        else
            fact_set(catalog, catalog_text(catalog, fact.name), fact.value);
        return NULL;
    }
#define TAKE_ITEM(type)            \
    if (text_equal(word, #type)) { \
        READ(type##_item, item);   \
        type##_add(catalog, item); \
        return NULL;               \
    }
    ITEM_LINES(TAKE_ITEM)
    return error_new("no line begins with %s", word);
}

int main(int count, char **words)
{
    static struct node node;
    struct error *error = count == 2 ? NULL : error_new("usage: generate-run FOLDER < TEXT");
    SCOPED_MEMORY char *line = NULL;
    for (size_t number = 1, capacity = 0; !error && getline(&line, &capacity, stdin) > 0;
         number++) {
        line[strcspn(line, "\n")] = 0;
        error = error_wrap(take_line(&node, line, words[1]), "line %zu", number);
    }
    if (!error && node.writer.path)
        error = error_new("the last capture has no 'write'");
    if (!error)
        return 0;
    fprintf(stderr, "%s\n", error->message);
    error_free(error);
    return 1;
}
