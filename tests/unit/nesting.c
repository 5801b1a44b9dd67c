#include "capture/nesting.h"

#include "unit.h"

enum {
    A = 1,
    B,
    C,
    REGION,
    OTHER_REGION,
    PROCESS = 1,
    THREAD,
    OWN_STACK = 9000,
    OTHER_STACK = 500
};

struct scene {
    struct catalog catalog;
    struct buffer text;
};

static void on_open(void *context, UNUSED uint32_t track, struct slice *slice,
                    UNUSED const struct slice *parent, UNUSED struct bytes arguments)
{
    struct scene *scene = context;
    buffer_print(
        &scene->text, "%s%s(", slice->continued ? "+" : "",
        catalog_text(&scene->catalog, function_at(&scene->catalog, slice->function)->name));
}

static void on_close(void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                     struct moment end, UNUSED struct bytes arguments)
{
    buffer_print(&((struct scene *)context)->text, ")%d", (int)end.ns);
}

// Events happen at the times 1, 2, 3 and so on. A slice shows as name(children)end.
static void expect(const char *wanted, const struct event *events, size_t count)
{
    struct scene scene = {0};
    catalog_init(&scene.catalog);
    const char *const names[] = {"a", "b", "c", "r", "s"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        catalog_function(&scene.catalog, names[i], 0, i < C ? FUNCTION_CODE : FUNCTION_REGION);
    track_add(&scene.catalog, (struct track_item){.kind = TRACK_PROCESS});
    track_add(&scene.catalog,
              (struct track_item){PROCESS, TRACK_THREAD, .stack_low = 1000, .stack_high = 10000});
    struct nesting nesting = {&scene.catalog, {on_open, on_close, NULL, &scene}};
    for (size_t i = 0; i < count; i++) {
        struct event event = events[i];
        event.track = event.track ? event.track : THREAD;
        event.ns = i + 1;
        nesting_take(&nesting, &event);
    }
    nesting_end(&nesting, 99);
    assert_string_equal(buffer_text(&scene.text), wanted);
    buffer_free(&scene.text);
    catalog_free(&scene.catalog);
}

#define EXPECT(wanted, ...)                             \
    expect(wanted, (const struct event[]){__VA_ARGS__}, \
           sizeof((const struct event[]){__VA_ARGS__}) / sizeof(struct event))
#define AT(kind, function, place)             \
    {                                         \
        EVENT_##kind, function, .sp = (place) \
    }
#define JUMP(function, callee, place)                                \
    {                                                                \
        EVENT_TAIL_EXIT, function, .detail = (callee), .sp = (place) \
    }

TEST(abandoned_frames_end_when_the_stack_comes_back)
{
    EXPECT("a(b(c()4)4)5", AT(ENTER, A, OWN_STACK), AT(ENTER, B, OWN_STACK - 50),
           AT(ENTER, C, OWN_STACK - 90), AT(UNWOUND, A, OWN_STACK - 40), AT(EXIT, A, OWN_STACK));
    EXPECT("a(b()3c()4)99", AT(ENTER, A, OWN_STACK), AT(ENTER, B, OWN_STACK - 50),
           AT(ENTER, C, OWN_STACK - 50), AT(EXIT, C, OWN_STACK - 50));
}

TEST(a_tail_call_nests_only_if_its_callee_arrives)
{
    EXPECT("a(b()4)4", AT(ENTER, A, OWN_STACK), JUMP(A, B, OWN_STACK), AT(ENTER, B, OWN_STACK),
           AT(EXIT, B, OWN_STACK));
    EXPECT("a()2c()4", AT(ENTER, A, OWN_STACK), JUMP(A, B, OWN_STACK), AT(ENTER, C, OWN_STACK),
           AT(EXIT, C, OWN_STACK));
}

TEST(a_coroutine_waits_and_goes_on)
{
    EXPECT("a(b()3)3a(+b()5)6", AT(ENTER, A, OWN_STACK), AT(ENTER, B, OTHER_STACK),
           AT(EXIT, A, OWN_STACK), AT(ENTER, A, OWN_STACK), AT(EXIT, B, OTHER_STACK),
           AT(EXIT, A, OWN_STACK));
}

TEST(overlapping_regions_are_cut)
{
    EXPECT("r(s()3)3+s()4", AT(BEGIN, REGION, 0), AT(BEGIN, OTHER_REGION, 0), AT(END, REGION, 0),
           AT(END, OTHER_REGION, 0));
    EXPECT("a(r()3)3+r()4", AT(ENTER, A, OWN_STACK), AT(BEGIN, REGION, 0), AT(EXIT, A, OWN_STACK),
           AT(END, 0, 0));
}

TEST(a_demoted_function_ends_and_is_ignored_from_then_on)
{
    EXPECT("a(b()3)3+b()4", AT(ENTER, A, OWN_STACK), AT(ENTER, B, OWN_STACK - 50),
           {EVENT_DEMOTED, A, PROCESS}, AT(EXIT, B, OWN_STACK - 50), AT(ENTER, A, OWN_STACK));
}

RUN_TESTS(CASE(abandoned_frames_end_when_the_stack_comes_back),
          CASE(a_tail_call_nests_only_if_its_callee_arrives), CASE(a_coroutine_waits_and_goes_on),
          CASE(overlapping_regions_are_cut),
          CASE(a_demoted_function_ends_and_is_ignored_from_then_on))
