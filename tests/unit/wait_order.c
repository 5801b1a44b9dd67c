#include "analysis/waits/wait_order.h"

#include "unit.h"

#define SAMPLE(from_ms, to_ms) SPAN(EVENT_SAMPLE, to_ms, (to_ms) - (from_ms))
#define WAIT(end_ms, ms) SPAN(EVENT_BLOCKED, end_ms, ms)
#define SPAN(kind, end_ms, ms) \
    ((struct event){kind, .track = 1, .ns = (end_ms)*NS_PER_MS, .value = (ms)*NS_PER_MS})

static void describe(void *context, const struct event *event)
{
    buffer_print(context, "%c%d-%d ", event->kind == EVENT_BLOCKED ? 'w' : 's',
                 (int)((event->ns - event->value) / NS_PER_MS), (int)(event->ns / NS_PER_MS));
}

// The events end with an empty one.
static void expect(const char *wanted, const struct event *events)
{
    SCOPED_BUFFER(text);
    struct wait_order order = {{describe, &text}};
    for (; events->ns; events++)
        wait_order_take(&order, events);
    wait_order_end(&order);
    assert_string_equal(buffer_text(&text), wanted);
}

TEST(what_does_not_overlap_is_unchanged)
{
    expect("s0-4 s50-54 w54-154 s154-158 ",
           (struct event[]){SAMPLE(0, 4), SAMPLE(50, 54), WAIT(154, 100), SAMPLE(154, 158), {0}});
}

TEST(a_wait_fills_the_gaps_between_its_samples)
{
    expect("s0-4 w4-304 s304-308 w308-309 ",
           (struct event[]){SAMPLE(0, 4), SAMPLE(304, 308), WAIT(309, 301), {0}});
    expect("w60-100 s100-104 w104-200 s200-204 w204-250 ",
           (struct event[]){SAMPLE(100, 104), SAMPLE(200, 204), WAIT(250, 182), {0}});
}

TEST(a_wait_that_finds_no_gap_keeps_its_length)
{
    expect("s0-20 s20-40 w10-40 ",
           (struct event[]){SAMPLE(0, 20), SAMPLE(20, 40), WAIT(40, 30), {0}});
}

RUN_TESTS(CASE(what_does_not_overlap_is_unchanged), CASE(a_wait_fills_the_gaps_between_its_samples),
          CASE(a_wait_that_finds_no_gap_keeps_its_length))
