#include "analysis/waits/device_waits.h"

#include "capture/operation.h"
#include "unit.h"

enum { API = 7 };

static void add(struct buffer *arguments, enum argument_type type, uint64_t value)
{
    argument_write(arguments, &(struct argument){.name = API, .type = type, .value = value});
}

TEST(links_are_read_among_other_arguments)
{
    SCOPED_BUFFER(arguments);
    add(&arguments, ARGUMENT_UINT, 1);
    add(&arguments, ARGUMENT_SUBMITS, 2);
    add(&arguments, ARGUMENT_LINK_FROM, 3);
    add(&arguments, ARGUMENT_AWAITS, 4);
    struct cursor in = cursor_over(buffer_bytes(&arguments));
    struct device_link link;
    assert_true(device_link_read(&in, &link) && link.work == 2 && !link.is_wait);
    assert_true(device_link_read(&in, &link) && link.work == 4 && link.is_wait && link.api == API);
    assert_false(device_link_read(&in, &link));
}

TEST(work_ends_the_waits_of_calls_and_of_later_work)
{
    SCOPED(device_waits_free) struct device_waits waits = {0};
    const struct catalog catalog = {0};
    SCOPED_BUFFER(call);
    add(&call, ARGUMENT_SUBMITS, 30);
    add(&call, ARGUMENT_AWAITS, 10);
    add(&call, ARGUMENT_AWAITS, 20);
    add(&call, ARGUMENT_AWAITS, 0);
    device_waits_take(&waits, &catalog,
                      &(struct event){.kind = EVENT_DETAIL, .arguments = buffer_bytes(&call)});
    SCOPED_BUFFER(kernel);
    operation_write(&kernel, &(struct operation){.id = 30, .start_ns = 5, .duration_ns = 1}, 9);
    add(&kernel, ARGUMENT_AWAITS, 10);
    device_waits_take(
        &waits, &catalog,
        &(struct event){.kind = EVENT_OPERATION, .ns = 9, .arguments = buffer_bytes(&kernel)});

    assert_int_equal(device_waits_ended_by(&waits, 10, 6), 2);
    assert_int_equal(device_waits_ended_by(&waits, 20, 6), 1);
    assert_int_equal(device_waits_ended_by(&waits, 30, 6), 0);
    assert_int_equal(device_waits_ended_by(&waits, 0, 6), 0);
    assert_int_equal(device_waits_match(&waits, 10), 1);
    assert_int_equal(device_waits_match(&waits, 20), 1);
    assert_int_equal(device_waits_match(&waits, 10), 2);
}

RUN_TESTS(CASE(links_are_read_among_other_arguments),
          CASE(work_ends_the_waits_of_calls_and_of_later_work))
