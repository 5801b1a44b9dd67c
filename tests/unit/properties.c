// What must hold for any stream of events. The seeds are fixed.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/summaries/call_tree.h"
#include "capture/replay.h"
#include "capture/writer.h"
#include "unit.h"

#define SEEDS 60
#define THREADS 3
#define FUNCTIONS 12
#define FIRST_THREAD 2

struct scene {
    uint64_t chance;
    VEC(struct event) events[THREADS];
    size_t checked[THREADS];
    uint64_t last_ns;
    capture_vec run;
};

// Of any size, with the small ones as likely as the large.
static uint64_t draw(struct scene *scene)
{
    uint64_t bits = hash_word(hash_word(++scene->chance));
    return bits >> bits % 64;
}

static uint64_t draw_below(struct scene *scene, uint64_t limit)
{
    return hash_word(hash_word(++scene->chance)) % limit;
}

static struct event any_event(struct scene *scene, uint64_t ns, bool only_calls)
{
    static const uint8_t arguments[] = {1, ARGUMENT_INT, 5, 1, ARGUMENT_STRING, 3, 'a', 0, 'c'};
    enum event_kind kind =
        (enum event_kind)draw_below(scene, only_calls ? EVENT_END + 1 : EVENT_KINDS);
    bool has_stack = kind == EVENT_SAMPLE || kind == EVENT_BLOCKED,
         names_function = kind <= EVENT_INSTANT || kind == EVENT_DEMOTED ||
                          kind == EVENT_OPERATION || kind == EVENT_RUNNING;
    struct event event = {kind,
                          names_function ? 1 + (uint32_t)draw_below(scene, FUNCTIONS)
                                         : has_stack || kind == EVENT_COUNTER,
                          .ns = ns,
                          .sp = only_calls ? 1000 + 16 * draw_below(scene, 8) : draw(scene) | 1};
    event.detail = has_stack || kind == EVENT_SWITCH || kind == EVENT_TAIL_EXIT ||
                           kind == EVENT_FIBER || kind == EVENT_RUNNING
                       ? (uint32_t)draw_below(scene, 2)
                       : 0;
    event.value = has_stack || kind == EVENT_COUNTER || kind == EVENT_LOSS || kind == EVENT_CLOSE ||
                          kind == EVENT_FIBER
                      ? draw(scene)
                      : 0;
    if ((kind >= EVENT_BEGIN && kind <= EVENT_INSTANT) || kind == EVENT_DETAIL ||
        kind == EVENT_CHARGE || kind == EVENT_OPERATION)
        event.arguments = (struct bytes){arguments, draw_below(scene, 2) * sizeof arguments};
    return event;
}

static void write_and_open(struct scene *scene, bool only_calls)
{
    int fd = memfd_create("capture", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    struct writer writer;
    writer_open(&writer, open(path, O_RDWR), path, (struct writer_limits){0});
    struct catalog *catalog = &writer.catalog;
    for (int i = 0; i < FUNCTIONS; i++)
        catalog_function(catalog, (char[]){(char)('a' + i), 0}, 0, (enum function_kind)(i % 3));
    fact_set(catalog, FACT_PROBE_COST_PS, draw_below(scene, 30000));
    track_add(catalog, (struct track_item){.kind = TRACK_PROCESS});
    stack_add(catalog, (struct stack_item){0});
    counter_add(catalog, (struct counter_item){1});
    struct stream *streams[THREADS];
    for (int i = 0; i < THREADS; i++)
        streams[i] = stream_open(
            track_add(catalog, (struct track_item){1, TRACK_THREAD, .stack_high = 1064}));
    uint64_t ns = 1;
    for (uint64_t left = draw_below(scene, 30000); left; left--) {
        uint64_t thread = draw_below(scene, THREADS);
        VEC_PUSH(scene->events[thread],
                 any_event(scene, ns += draw(scene) % (only_calls ? 1000 : NS_PER_S), only_calls));
        stream_emit(&writer, streams[thread], &VEC_LAST(scene->events[thread]));
        if (!draw_below(scene, 3000))
            writer_flush(&writer, ns);
    }
    for (int i = 0; i < THREADS; i++)
        stream_release(streams[i]);
    assert_null(writer_close(&writer, ns));
    assert_null(run_open(&scene->run, path));
    close(fd);
}

static void scene_free(struct scene *scene)
{
    for (int i = 0; i < THREADS; i++)
        VEC_FREE(scene->events[i]);
    run_close(&scene->run);
}

static void check_event(void *context, const struct event *event)
{
    struct scene *scene = context;
    size_t thread = event->track - FIRST_THREAD;
    assert_in_range(scene->checked[thread] + 1, 1, scene->events[thread].count);
    const struct event *written = &scene->events[thread].items[scene->checked[thread]++];
    const uint64_t ours[] = {event->kind, event->id,    event->detail,        event->ns,
                             event->sp,   event->value, event->arguments.size},
                   theirs[] = {written->kind, written->id,    written->detail,        written->ns,
                               written->sp,   written->value, written->arguments.size};
    assert_memory_equal(ours, theirs, sizeof ours);
    assert_memory_equal(event->arguments.data, written->arguments.data, event->arguments.size);
    assert_true(event->ns >= EXCHANGE(scene->last_ns, event->ns));
}

TEST(any_stream_survives_writing_and_reading)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SCOPED(scene_free) struct scene scene = {seed << 32};
        write_and_open(&scene, false);
        capture_replay(scene.run.items, (struct event_sink){check_event, &scene});
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(scene.checked[i], scene.events[i].count);
    }
}

// Whatever the order of entries and exits.
TEST(self_times_add_up_to_totals)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    uint64_t all_ns = 0;
    for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
        SCOPED(scene_free) struct scene scene = {seed << 32};
        write_and_open(&scene, true);
        SCOPED(profile_free) struct profile profile;
        const struct run run = run_of(&scene.run);
        assert_null(profile_load(&profile, &run, &settings));
        const struct call_tree *tree = profile_call_tree(&profile);
        SCOPED_MEMORY uint64_t *self_ns = NEW_ARRAY(uint64_t, tree->nodes.count);
        for (size_t i = tree->nodes.count; --i;) {
            const struct call_node *node = &tree->nodes.items[i];
            self_ns[node->parent] += self_ns[i] += node->figures.traced_self_ns;
            if (node->function)
                assert_int_equal(self_ns[i], node->figures.traced_ns);
        }
        all_ns += self_ns[0];
    }
    assert_true(all_ns > 0);
}

RUN_TESTS(CASE(any_stream_survives_writing_and_reading), CASE(self_times_add_up_to_totals))
