// However a capture's events are cut into chunks and divided among accumulators, and in whatever
// order those are merged, every view is the same as from one accumulator that takes all by time.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/views/views.h"
#include "capture/operation.h"
#include "capture/writer.h"
#include "export/text/print.h"
#include "unit.h"

enum { SEEDS = 20, SPLITS = 4, EVENTS = 3000, FUNCTIONS = 6, STACKS = 4, MOST_SHARES = 5 };
enum { SYSTEM = 1, FIRST_PROCESS, PROCESSES = 2, FIRST_THREAD = 4, THREADS = 5, QUEUE = 9, TRACKS };
enum { USER_COUNTER = 1, HELD_COUNTER, STACK_TOP = 1064 };

typedef VEC(struct event) event_vec;

static uint64_t draw(uint64_t *dice, uint64_t limit)
{
    return hash_word(hash_word(++*dice)) % limit;
}

// The amount is the catalog's first string.
static const uint8_t amount[] = {1, ARGUMENT_AMOUNT, 7};
static const uint8_t operation[] = {OPERATION_KERNEL, 0, 0, 100, 0, 0};

// Times are often equal, to provoke ties, and sometimes hours apart, to provoke rounding.
static struct event any_event(uint64_t *dice, uint64_t ns)
{
    static const enum event_kind kinds[] = {
        EVENT_ENTER,   EVENT_ENTER,   EVENT_ENTER, EVENT_EXIT,    EVENT_EXIT,
        EVENT_EXIT,    EVENT_BEGIN,   EVENT_END,   EVENT_INSTANT, EVENT_SAMPLE,
        EVENT_BLOCKED, EVENT_COUNTER, EVENT_CHARGE};
    struct event event = {.kind = kinds[draw(dice, COUNT_OF(kinds))],
                          .track = FIRST_THREAD + (uint32_t)draw(dice, THREADS),
                          .id = 1 + (uint32_t)draw(dice, FUNCTIONS),
                          .ns = ns,
                          .sp = STACK_TOP - 8 * draw(dice, 4),
                          .arguments = {amount, draw(dice, 2) * sizeof amount}};
    uint64_t rare = draw(dice, 400);
    if (rare < 4) {
        event.kind = rare ? EVENT_SWITCH : EVENT_DEMOTED;
        event.track = 1 + (uint32_t)draw(dice, QUEUE - 1);
        event.detail = draw(dice, 4) > 0;
    } else if (rare < 12) {
        event = (struct event){.kind = EVENT_OPERATION,
                               .track = QUEUE,
                               .id = event.id,
                               .ns = ns,
                               .arguments = {operation, sizeof operation}};
    } else if (rare < 20) {
        event = (struct event){.kind = EVENT_COUNTER,
                               .track = FIRST_PROCESS,
                               .id = HELD_COUNTER,
                               .ns = ns,
                               .value = double_bits((double)ns / 3)};
    } else if (event.kind == EVENT_COUNTER) {
        event.id = USER_COUNTER;
        event.value = double_bits(ldexp((double)draw(dice, 1000) / 7, (int)draw(dice, 60)));
    } else if (event.kind == EVENT_SAMPLE || event.kind == EVENT_BLOCKED ||
               event.kind == EVENT_CHARGE) {
        event.id = 1 + (uint32_t)draw(dice, STACKS);
        event.value = 1000;
    }
    return event;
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
    fact_set(catalog, FACT_PROBE_COST_PS, 1500);
    fact_set(catalog, FACT_SAMPLING_HZ, 250);
    track_add(catalog, (struct track_item){.kind = TRACK_SYSTEM});
    for (uint64_t i = 0; i < PROCESSES; i++)
        track_add(catalog,
                  (struct track_item){.parent = SYSTEM, .kind = TRACK_PROCESS, .pid = 10 + i});
    for (uint64_t i = 0; i < THREADS; i++)
        track_add(catalog, (struct track_item){.parent = FIRST_PROCESS + i % PROCESSES,
                                               .kind = TRACK_THREAD,
                                               .pid = 10 + i % PROCESSES,
                                               .tid = 10 + i,
                                               .stack_high = STACK_TOP});
    track_add(catalog, (struct track_item){.parent = FIRST_PROCESS, .kind = TRACK_QUEUE});
    counter_add(catalog, (struct counter_item){.track = FIRST_PROCESS,
                                               .name = catalog_string(catalog, "level")});
    counter_add(catalog, (struct counter_item){.track = FIRST_PROCESS,
                                               .name = catalog_string(catalog, "process.user_time"),
                                               .holds = 1});
}

static void write_and_open(const event_vec *events, uint64_t *dice, capture_vec *run)
{
    int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path, (struct writer_limits){0});
    describe(&writer.catalog);
    struct stream *streams[TRACKS] = {0};
    for (uint32_t track = 1; track < TRACKS; track++)
        streams[track] = stream_open(track);
    uint64_t events_per_flush = 20 + draw(dice, EVENTS / 2);
    VEC_EACH (event, *events) {
        stream_emit(&writer, streams[event->track], event);
        if (!draw(dice, events_per_flush))
            writer_flush(&writer, event->ns);
    }
    for (uint32_t track = 1; track < TRACKS; track++)
        stream_release(streams[track]);
    assert_null(writer_close(&writer, VEC_LAST(*events).ns));
    assert_null(run_open(run, path));
    close(fd);
}

// NULL `wanted` takes all tracks, merged by time.
static struct totals sum(const struct profile_part *part, const bool *wanted)
{
    struct accumulator sums;
    accumulator_begin(&sums, part->catalog, part->filter->from_ns, part->filter->to_ns);
    SCOPED_MEMORY uint32_t *groups = wanted ? groups_by_track(part->catalog, wanted) : NULL;
    replay_groups(part->capture, groups, accumulator_sink(&sums));
    accumulator_end(&sums, part->capture->end_ns);
    return sums.totals;
}

static struct totals sum_in_shares(const struct profile_part *part, uint64_t *dice)
{
    bool wanted[MOST_SHARES][TRACKS] = {0};
    size_t count = 1 + draw(dice, MOST_SHARES);
    for (uint32_t track = 1; track < TRACKS; track++)
        wanted[draw(dice, count)][track] = true;
    struct totals shares[MOST_SHARES];
    for (size_t i = 0; i < count; i++)
        shares[i] = sum(part, wanted[i]);
    for (; count > 1; count--) {
        size_t taken = draw(dice, count);
        struct totals other = shares[taken];
        shares[taken] = shares[count - 1];
        totals_merge(&shares[draw(dice, count - 1)], &other);
    }
    return shares[0];
}

static struct totals sum_by_pass(const struct run *run, const struct profile_part *part)
{
    struct totals totals;
    totals_init(&totals);
    run_pass(run, (struct pass){.parts = &(struct pass_part){.totals = &totals,
                                                             .from_ns = part->filter->from_ns,
                                                             .to_ns = part->filter->to_ns}});
    return totals;
}

// The health view is left out, since it gives the size of the file.
static char *tables_of(const struct profile *profile)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (const struct view *view = views; view->name; view++) {
        SCOPED(table_free) struct table table = {0};
        if (view->make != view_health)
            view_fill(view, profile, &table);
        print_json(out, &table, (struct print_options){.all = true});
    }
    // Tables round these, and the order of additions would show in the last bit.
    fprintf(out, "%a", profile->parts.items->counters[USER_COUNTER].weighted_sum);
    fclose(out);
    return text;
}

enum way { BY_TIME, BY_PASS, BY_RANDOM_SHARES };

static char *tables_by(enum way way, const event_vec *events, const struct settings *settings,
                       uint64_t *dice)
{
    SCOPED(run_close) capture_vec captures = {0};
    write_and_open(events, dice, &captures);
    const struct run run = run_of(&captures);
    SCOPED(profile_free) struct profile profile;
    assert_null(profile_load(&profile, &run, settings));
    const struct profile_part *loaded = profile.parts.items;
    struct profile_part part = *loaded;
    part.totals = way == BY_TIME   ? sum(&part, NULL)
                  : way == BY_PASS ? sum_by_pass(&run, &part)
                                   : sum_in_shares(&part, dice);
    totals_sort(&part.totals);
    SCOPED_MEMORY struct counter_total *counters = totals_by_counter(&part.totals, part.catalog);
    part.counters = counters;
    profile.parts.items = &part;
    char *tables = tables_of(&profile);
    profile.parts.items = loaded;
    totals_free(&part.totals);
    return tables;
}

TEST(any_split_merged_in_any_order_gives_the_same_tables)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t dice = seed << 32, ns = 1;
        event_vec events = {0};
        for (size_t i = 0; i < EVENTS; i++) {
            ns += draw(&dice, 2) * draw(&dice, seed % 2 ? 5 : 3600 * NS_PER_S);
            VEC_PUSH(events, any_event(&dice, ns));
        }
        SCOPED(settings_free) struct settings settings;
        settings_init(&settings);
        settings.per = seed % 3 ? PER_RUN : PER_THREAD;
        settings.from = seed % 5 ? 0 : ns / 3;
        settings.to = 2 * settings.from;
        SCOPED_MEMORY char *expected = tables_by(BY_TIME, &events, &settings, &dice);
        assert_non_null(strstr(expected, "stddev_ns"));
        for (unsigned split = 0; split < SPLITS; split++) {
            SCOPED_MEMORY char *tables =
                tables_by(split ? BY_RANDOM_SHARES : BY_PASS, &events, &settings, &dice);
            assert_string_equal(tables, expected);
        }
        VEC_FREE(events);
    }
}

// Coroutines on stacks that are no thread's own return on other threads than they were entered on.
TEST(a_pass_follows_coroutines_between_threads)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    uint64_t dice = 0;
    event_vec events = {0};
    for (uint64_t ns = 1; ns <= EVENTS; ns++) {
        VEC_PUSH(events, any_event(&dice, 100 * ns));
        VEC_LAST(events).sp += draw(&dice, 2) * 4096;
    }
    SCOPED_MEMORY char *expected = tables_by(BY_TIME, &events, &settings, &dice),
                       *by_pass = tables_by(BY_PASS, &events, &settings, &dice),
                       *by_track = tables_by(BY_RANDOM_SHARES, &events, &settings, &dice);
    assert_string_equal(by_pass, expected);
    assert_string_not_equal(by_track, expected);
    VEC_FREE(events);
}

// An hour and a nanosecond or two: doubles would lose the differences.
TEST(the_deviation_of_long_calls_is_exact)
{
    struct durations halves[2] = {0}, stored;
    for (uint64_t i = 0; i < 3000; i++)
        durations_add(&halves[i < 1000], 3600 * NS_PER_S + 3 * (i % 3));
    durations_merge(&halves[0], &halves[1]);
    assert_true(durations_squared_deviations(&halves[0]) == 2000 * 9);
    stored = halves[0];
    durations_set_squared_deviations(&stored, 2000 * 9);
    assert_true(stored.sum_of_squares == halves[0].sum_of_squares);
}

RUN_TESTS(CASE(any_split_merged_in_any_order_gives_the_same_tables),
          CASE(a_pass_follows_coroutines_between_threads),
          CASE(the_deviation_of_long_calls_is_exact))
