// The totals that epochs give are those that the events give: for the whole run, for any range,
// without detail, and for a capture whose recorder was killed.
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/epochs/summaries.h"
#include "capture/epochs/tallies.h"
#include "capture/operation.h"
#include "capture/replay.h"
#include "capture/wait.h"
#include "capture/writer.h"
#include "unit.h"

enum { SEEDS = 24, RANGES = 12, EVENTS = 2500, FUNCTIONS = 6, STACKS = 4, MOST_DEPTH = 6 };
enum { SYSTEM = 1, FIRST_PROCESS, PROCESSES = 2, FIRST_THREAD = 4, THREADS = 4, QUEUE = 8, TRACKS };
enum { USER_COUNTER = 1, CUMULATIVE_COUNTER, LEVEL_COUNTER, STACK_TOP = 1064 };
#define FLOOD_EVENTS 1200000
#define START_NS (5 * NS_PER_S)

struct script {
    uint64_t dice, ns, step_ns;
    bool is_wild; // calls end out of order, and recording pauses
    bool has_coroutines;
    uint32_t depths[TRACKS], functions[TRACKS][MOST_DEPTH];
    struct buffer arguments;
};

static uint64_t draw(struct script *script, uint64_t limit)
{
    return hash_word(hash_word(++script->dice)) % limit;
}

static void describe(struct catalog *catalog)
{
    catalog_string(catalog, "bytes");
    for (int i = 0; i < FUNCTIONS; i++) {
        uint32_t function = catalog_function(catalog, (char[]){(char)('a' + i), 0}, 0,
                                             i < STACKS ? FUNCTION_CODE : FUNCTION_REGION);
        uint32_t frame = frame_add(catalog, (struct frame_item){.function = function});
        uint32_t location = location_add(catalog, (struct location_item){.frame = frame});
        stack_add(catalog, (struct stack_item){.caller = (uint64_t)i / 2, .location = location});
    }
    fact_set(catalog, FACT_START_NS, START_NS);
    fact_set(catalog, FACT_CALENDAR_NS, 1700000000 * NS_PER_S + 250 * NS_PER_MS);
    fact_set(catalog, FACT_PROBE_COST_PS, 1500);
    fact_set(catalog, FACT_EVER_STOPPED, STOPPED_WITH_CALLS);
    track_add(catalog, (struct track_item){.kind = TRACK_SYSTEM});
    for (uint64_t i = 0; i < PROCESSES; i++)
        track_add(catalog, (struct track_item){.parent = SYSTEM, .kind = TRACK_PROCESS});
    for (uint64_t i = 0; i < THREADS; i++)
        track_add(catalog, (struct track_item){.parent = FIRST_PROCESS + i % PROCESSES,
                                               .kind = TRACK_THREAD,
                                               .stack_high = STACK_TOP});
    track_add(catalog, (struct track_item){.parent = FIRST_PROCESS, .kind = TRACK_QUEUE});
    const char *names[] = {"level", "process.page_faults", "process.resident_memory"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        counter_add(catalog, (struct counter_item){.track = FIRST_PROCESS,
                                                   .name = catalog_string(catalog, names[i]),
                                                   .holds = i > 0});
}

static void call_or_return(struct script *script, struct event *event)
{
    uint32_t *depth = &script->depths[event->track], *open = script->functions[event->track];
    // Outer calls last longer, and so through many epochs.
    bool enters = *depth < MOST_DEPTH && draw(script, MOST_DEPTH + 1) >= *depth;
    if (enters)
        open[(*depth)++] = 1 + (uint32_t)draw(script, FUNCTIONS);
    event->id = open[*depth - 1];
    event->sp = STACK_TOP - 8 * *depth;
    *depth -= !enters;
    if (script->is_wild && !draw(script, 10)) {
        event->id = 1 + (uint32_t)draw(script, FUNCTIONS);
        event->sp += script->has_coroutines ? 4096 * draw(script, 2) : 0;
    }
    event->kind = event->id > STACKS ? (enters ? EVENT_BEGIN : EVENT_END)
                                     : (enters ? EVENT_ENTER : EVENT_EXIT);
}

static struct event next_event(struct script *script)
{
    uint64_t ns = script->ns += draw(script, 2) * draw(script, script->step_ns),
             length_ns = draw(script, MIN(200 * script->step_ns, ns)) >> draw(script, 8),
             choice = draw(script, 100);
    struct event event = {.track = FIRST_THREAD + (uint32_t)draw(script, THREADS),
                          .id = 1 + (uint32_t)draw(script, STACKS),
                          .ns = ns};
    script->arguments.count = 0;
    if (choice < 60) {
        call_or_return(script, &event);
    } else if (choice < 70) {
        event.kind = EVENT_SAMPLE;
        event.value = 1000;
    } else if (choice < 80) {
        event.kind = EVENT_BLOCKED;
        event.value = length_ns / 2;
        wait_write(&script->arguments,
                   &(struct wait){.start_ns = ns - length_ns, .end_ns = ns, .waker = FIRST_THREAD},
                   ns);
    } else if (choice < 84) {
        event.kind = EVENT_OPERATION;
        event.track = QUEUE;
        operation_write(&script->arguments,
                        &(struct operation){.start_ns = ns - length_ns, .duration_ns = length_ns},
                        ns);
    } else if (choice < 92) {
        event.kind = EVENT_COUNTER;
        event.track = FIRST_PROCESS;
        event.id = USER_COUNTER + (uint32_t)draw(script, 3);
        event.value =
            double_bits((double)(event.id == CUMULATIVE_COUNTER ? ns >> 20 : draw(script, 50)));
    } else if (choice == 99 && script->is_wild) {
        event.kind = EVENT_SWITCH;
        event.track = 1 + (uint32_t)draw(script, QUEUE - 1);
        event.detail = draw(script, 4) > 0;
    } else {
        event.kind = choice % 2 ? EVENT_INSTANT : EVENT_CHARGE;
        argument_write(&script->arguments,
                       &(struct argument){.name = 1, .type = ARGUMENT_AMOUNT, .value = 7});
    }
    event.arguments = buffer_bytes(&script->arguments);
    return event;
}

struct recorded {
    capture_vec closed, killed; // the second as the file was before the writer closed it
};

static void recorded_free(struct recorded *recorded)
{
    run_close(&recorded->closed);
    run_close(&recorded->killed);
}

static void open_copy(capture_vec *run, int fd)
{
    SCOPED_FD int copy = memfd_create("copy", 0);
    struct bytes content = file_map(fd);
    assert_true(fd_write_all(copy, content.data, content.size));
    file_unmap(content);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", copy);
    assert_null(run_open(run, path));
}

// Runs last from a few seconds to two hours.
static struct recorded record(uint64_t seed, bool summary_only)
{
    struct script script = {.dice = seed << 32,
                            .ns = START_NS,
                            .step_ns = (10 * NS_PER_MS) << seed / 2 % 11,
                            .is_wild = seed % 2,
                            .has_coroutines = seed % 6 == 3};
    SCOPED_FD int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path,
                (struct writer_limits){.summary_only = summary_only});
    describe(&writer.catalog);
    struct stream *streams[TRACKS] = {0};
    for (uint32_t track = 1; track < TRACKS; track++)
        streams[track] = stream_open(track);
    for (size_t i = 0; i < EVENTS; i++) {
        struct event event = next_event(&script);
        stream_emit(&writer, streams[event.track], &event);
        fact_set(&writer.catalog, FACT_SAMPLING_NS, i);
        if (!draw(&script, 40))
            writer_flush(&writer, event.ns - draw(&script, script.step_ns));
    }
    struct recorded recorded = {0};
    writer_flush_for_reader(&writer, script.ns + 1);
    open_copy(&recorded.killed, fd);
    for (uint32_t track = 1; track < TRACKS; track++)
        stream_release(streams[track]);
    assert_null(writer_close(&writer, script.ns + 1));
    open_copy(&recorded.closed, fd);
    buffer_free(&script.arguments);
    return recorded;
}

static void print_path(struct buffer *line, const struct totals *totals, uint32_t node)
{
    for (; node; node = totals->nodes.items[node].parent)
        buffer_print(line, "%u/", totals->nodes.items[node].function);
}

PRINTF_LIKE(4)
static void add_line(text_vec *lines, const struct totals *totals, uint32_t node,
                     const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    SCOPED_BUFFER(path);
    print_path(&path, totals, node);
    VEC_PUSH(*lines, text_format("%s %s", buffer_text(&path), text));
}

#define N " %" PRIu64
#define DURATIONS_FORMAT N N N N N
#define DURATIONS(of) \
    (of).count, (of).sum_ns, (of).min_ns, (of).max_ns, (uint64_t)(of).sum_of_squares

// Frees the totals.
static text_vec lines_of(struct totals *totals, const struct catalog *catalog)
{
    text_vec lines = {0};
    VEC_EACH (row, totals->nodes)
        if (row->calls || row->total_ns || row->durations.count)
            add_line(&lines, totals, (uint32_t)(row - totals->nodes.items),
                     "node %u" N N DURATIONS_FORMAT, row->track, row->calls, row->total_ns,
                     DURATIONS(row->durations));
    VEC_EACH (row, totals->weights)
        add_line(&lines, totals, row->node, "weight %u %u" N N N, row->track, row->stack,
                 row->samples, row->cpu_ns, row->blocked_ns);
    VEC_EACH (row, totals->amounts)
        add_line(&lines, totals, row->node, "amount %u %u" N, row->track, row->stack, row->total);
    VEC_EACH (row, totals->works)
        add_line(&lines, totals, 0, "work %u" DURATIONS_FORMAT, row->function,
                 DURATIONS(row->durations));
    VEC_EACH (row, totals->waits)
        add_line(&lines, totals, 0, "waits %u %u" N N, row->track, row->stack, row->count,
                 row->waited_ns);
    SCOPED_MEMORY struct counter_total *counters = totals_by_counter(totals, catalog);
    // Sums of doubles depend on their order in the last digits.
    for (uint32_t id = 1; id < counter_count(catalog); id++)
        add_line(&lines, totals, 0, "counter %u" N " %.0f %.0f %.9g %.9g", id, counters[id].count,
                 counters[id].min, counters[id].max, counters[id].weighted_sum,
                 counters[id].weight);
    for (uint64_t track = 1; track < TRACKS; track++)
        add_line(&lines, totals, 0, "recorded" N N, track,
                 pauses_recorded_ns(&totals->pauses, catalog, track, 0, UINT64_MAX));
    totals_free(totals);
    return lines;
}

static int text_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void assert_same(const struct capture *by_epochs, const struct capture *by_events,
                        uint64_t from_ns, uint64_t to_ns)
{
    struct accumulator sums;
    accumulator_begin(&sums, &by_events->catalog, from_ns, to_ns);
    // Without the inner loop, which is thereby checked too.
    capture_replay(by_events,
                   (struct event_sink){.take = accumulator_sink(&sums).take, .context = &sums});
    accumulator_end(&sums, by_events->end_ns);
    totals_sort(&sums.totals);
    struct totals totals;
    assert_true(epochs_sum(by_epochs, from_ns, to_ns, &totals));
    SCOPED(text_vec_free)
    text_vec expected = lines_of(&sums.totals, &by_events->catalog),
             found = lines_of(&totals, &by_epochs->catalog);
    VEC_SORT(expected, text_order);
    VEC_SORT(found, text_order);
    for (size_t i = 0; i < MIN(expected.count, found.count); i++)
        assert_string_equal(found.items[i], expected.items[i]);
    assert_int_equal(found.count, expected.count);
}

static bool is_inexact(const struct capture *capture)
{
    bool is_inexact = false;
    VEC_EACH (epoch, capture->epochs)
        is_inexact |= epoch->is_inexact;
    return is_inexact;
}

TEST(any_range_has_the_totals_of_its_events)
{
    size_t compared = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SCOPED(recorded_free) struct recorded recorded = record(seed, false);
        const struct capture *capture = recorded.closed.items, *killed = recorded.killed.items;
        assert_true(capture->epochs.count > 5 && capture->complete && !killed->complete);
        assert_int_equal(fact_value(&killed->catalog, FACT_SAMPLING_NS), EVENTS - 1);
        if (is_inexact(capture))
            continue;
        compared++;
        assert_same(capture, capture, START_NS, UINT64_MAX);
        assert_same(killed, capture, START_NS, UINT64_MAX);
        struct script script = {.dice = seed};
        for (size_t i = 0; i < RANGES; i++) {
            uint64_t from_ns = START_NS + (i % 4 ? draw(&script, capture->end_ns - START_NS) : 0),
                     to_ns = from_ns + draw(&script, capture->end_ns - from_ns + 1);
            if (i % 3 == 0) {
                from_ns = capture->epochs.items[epoch_at(&capture->epochs, from_ns)].start_ns;
                to_ns = capture->epochs.items[epoch_at(&capture->epochs, to_ns)].end_ns - i % 2;
            }
            assert_same(i % 2 ? capture : killed, capture, from_ns, i == 1 ? UINT64_MAX : to_ns);
        }
    }
    assert_true(compared > SEEDS * 3 / 4);
}

// Loops around one call or region, whose gaps lie on both sides of the probes' cost and take one to
// four bytes.
TEST(repeated_calls_have_the_totals_of_their_events)
{
    SCOPED_FD int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path, (struct writer_limits){0});
    describe(&writer.catalog);
    fact_set(&writer.catalog, FACT_PROBE_COST_PS, 11370);
    struct stream *stream = stream_open(FIRST_THREAD);
    struct script script = {.ns = START_NS};
    for (size_t loop = 0; loop < 600; loop++) {
        struct event event = {.track = FIRST_THREAD,
                              .id = 1 + (uint32_t)draw(&script, FUNCTIONS),
                              .sp = STACK_TOP - 8 * draw(&script, 3)};
        for (uint64_t i = 0, count = 2 * draw(&script, 60); i < count; i++) {
            event.kind = (event.id > STACKS ? EVENT_BEGIN : EVENT_ENTER) + (uint32_t)(i % 2);
            event.ns = script.ns += draw(&script, 25u << (draw(&script, 8) ? 0 : loop % 20));
            stream_emit(&writer, stream, &event);
        }
    }
    stream_release(stream);
    assert_null(writer_close(&writer, script.ns + 1));
    SCOPED(run_close) capture_vec run = {0};
    open_copy(&run, fd);
    assert_same(run.items, run.items, START_NS, UINT64_MAX);
    for (size_t i = 0; i < RANGES; i++) {
        uint64_t from_ns = START_NS + draw(&script, script.ns - START_NS);
        assert_same(run.items, run.items, from_ns, from_ns + draw(&script, script.ns - from_ns));
    }
}

TEST(totals_need_no_events)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SCOPED(recorded_free)
        struct recorded full = record(seed, false), summary = record(seed, true);
        const struct capture *capture = summary.closed.items;
        assert_int_equal(capture->event_bytes.count, 0);
        assert_same(capture, full.closed.items, START_NS, UINT64_MAX);
        assert_same(summary.killed.items, full.closed.items, START_NS, UINT64_MAX);
        assert_int_equal(fact_value(&summary.killed.items->catalog, FACT_SAMPLING_NS), EVENTS - 1);
        uint64_t length_ns = capture->end_ns - START_NS, from_ns = START_NS + length_ns / 3,
                 to_ns = from_ns + length_ns / 3;
        epochs_widen(capture, &from_ns, &to_ns);
        assert_in_range(to_ns - from_ns, length_ns / 3,
                        length_ns / 3 + 2 * NS_PER_S + length_ns / 16);
        if (seed % 2 == 0)
            assert_same(capture, full.closed.items, from_ns, to_ns);
    }
}

TEST(epochs_end_by_the_calendar_and_grow_with_the_run)
{
    SCOPED(recorded_free) struct recorded recorded = record(20, true);
    const epoch_vec *epochs = &recorded.closed.items->epochs;
    uint64_t calendar_ns = fact_value(&recorded.closed.items->catalog, FACT_CALENDAR_NS);
    assert_true(VEC_LAST(*epochs).end_ns > 3600 * NS_PER_S);
    assert_in_range(epochs->count, 200, 300);
    for (size_t i = 0; i + 1 < epochs->count; i++) {
        const struct epoch *epoch = &epochs->items[i];
        assert_int_equal((calendar_ns + epoch->end_ns - START_NS) % NS_PER_S, 0);
        assert_true(epoch->end_ns - epoch->start_ns <=
                    MAX(NS_PER_S, (epoch->start_ns - START_NS) / EPOCHS_PER_DOUBLING));
    }
}

// A tally gains 1,000 a second in the third minute, and nothing before or after.
TEST(tallies_are_narrowed_to_the_epochs_of_a_range)
{
    SCOPED_FD int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path, (struct writer_limits){0});
    describe(&writer.catalog);
    uint32_t tally = tally_add(&writer.catalog, (struct tally_item){.track = FIRST_PROCESS});
    for (uint64_t second = 1; second < 300; second++) {
        if (second > 120 && second <= 180)
            tally_edit(&writer.catalog, tally)->values[CALLS_COUNT] += 1000;
        writer_flush(&writer, START_NS + second * NS_PER_S);
    }
    assert_null(writer_close(&writer, START_NS + 300 * NS_PER_S));
    SCOPED(run_close) capture_vec run = {0};
    open_copy(&run, fd);
    const struct {
        uint64_t from_s, to_s, count;
    } ranges[] = {
        {0, 100, 0}, {100, 200, 60000}, {130, 141, 11000}, {150, 151, 1000}, {200, 900, 0}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        struct catalog *catalog =
            catalog_narrowed(run.items, START_NS + ranges[i].from_s * NS_PER_S,
                             START_NS + ranges[i].to_s * NS_PER_S);
        assert_int_equal(tally_at(catalog, tally)->values[CALLS_COUNT], ranges[i].count);
        assert_int_equal(tally_at(catalog, tally)->track, ranges[i].count ? FIRST_PROCESS : 0);
        catalog_narrowed_free(catalog);
    }
}

// So many at once that the writer sums them piece by piece, in its inner loop, and ends epochs by
// their number.
TEST(a_flood_of_calls_is_summed_exactly)
{
    SCOPED_FD int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path, (struct writer_limits){0});
    describe(&writer.catalog);
    struct script script = {.ns = START_NS};
    struct stream *stream = stream_open(FIRST_THREAD);
    for (size_t i = 1; i <= FLOOD_EVENTS; i++) {
        struct event event = {.track = FIRST_THREAD,
                              .ns = script.ns += draw(&script, i % 100 ? 4 : 2000)};
        script.is_wild = i % 1000 == 0;
        call_or_return(&script, &event);
        stream_emit(&writer, stream, &event);
        if (i % (FLOOD_EVENTS / 4) == 0)
            writer_flush(&writer, script.ns - 1000);
    }
    stream_release(stream);
    assert_null(writer_close(&writer, script.ns));
    SCOPED(run_close) capture_vec run = {0};
    open_copy(&run, fd);
    assert_int_equal(run.items->epochs.count, 2);
    assert_same(run.items, run.items, START_NS, UINT64_MAX);
    assert_same(run.items, run.items, START_NS + NS_PER_MS, script.ns - NS_PER_MS);
}

static void check_depth(void *context, const struct event *event)
{
    int *depths = context;
    depths[event->track] += (event->kind == EVENT_ENTER || event->kind == EVENT_BEGIN) -
                            (event->kind == EVENT_EXIT || event->kind == EVENT_END);
    assert_true(depths[event->track] >= 0);
}

TEST(a_replay_of_a_range_begins_with_the_open_calls)
{
    SCOPED(recorded_free) struct recorded recorded = record(4, false);
    const struct capture *capture = recorded.closed.items;
    uint64_t to_ns = capture->end_ns - 3 * NS_PER_S;
    int from_start[TRACKS] = {0}, from_later[TRACKS] = {0};
    replay_range(capture, NULL, (struct event_sink){.take = check_depth, .context = from_start}, 0,
                 to_ns);
    replay_range(capture, NULL, (struct event_sink){.take = check_depth, .context = from_later},
                 to_ns - NS_PER_S, to_ns);
    assert_true(from_start[FIRST_THREAD] > 0);
    assert_memory_equal(from_later, from_start, sizeof from_start);
}

RUN_TESTS(CASE(any_range_has_the_totals_of_its_events), CASE(totals_need_no_events),
          CASE(repeated_calls_have_the_totals_of_their_events),
          CASE(epochs_end_by_the_calendar_and_grow_with_the_run),
          CASE(tallies_are_narrowed_to_the_epochs_of_a_range),
          CASE(a_flood_of_calls_is_summed_exactly),
          CASE(a_replay_of_a_range_begins_with_the_open_calls))
