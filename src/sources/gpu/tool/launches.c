#include "sources/gpu/tool/launches.h"

#include "sources/gpu/tool/streams.h"
#include "sources/nccl/tool_api.h"

// Only the pages that are used cost memory.
#define CORRELATION_SLOTS (UINT64_C(1) << 18)

static struct pending_launch slots[CORRELATION_SLOTS];
// Records that are due for launches whose slots others have taken.
static int64_t orphans;
static int64_t all_due;
static bool has_reported;

static void expect(int change)
{
    FETCH_ADD(all_due, change);
    kymo_source_expect(change);
}

uint64_t streams_work_due(void)
{
    int64_t due = LOAD(all_due);
    return (uint64_t)MAX(due, 0);
}

struct pending_launch *launch_begin(const struct pending_launch *launch)
{
    struct pending_launch *slot = &slots[launch->correlation % CORRELATION_SLOTS], made = *launch;
    if (launch->outer && slot->correlation == launch->correlation)
        return slot;
    int32_t due = EXCHANGE(slot->due, 0);
    if (due > 0)
        FETCH_ADD(orphans, due);
    made.correlation = 0;
    made.outer = launch->outer ? launch->outer : slot;
    *slot = made;
    STORE(slot->correlation, launch->correlation);
    return slot;
}

void launch_expect(struct pending_launch *launch, uint32_t records)
{
    int32_t due = records ? FETCH_ADD(launch->due, (int32_t)records) + (int32_t)records : 0;
    if (due > 0)
        expect(due);
}

bool launches_were_reported(void)
{
    return LOAD(has_reported);
}

// Gives the launch, or NULL if it is not known.
static struct pending_launch *settle(uint64_t correlation, bool may_be_due)
{
    struct pending_launch *slot = &slots[correlation % CORRELATION_SLOTS];
    bool is_known = correlation && LOAD(slot->correlation) == correlation &&
                    slot->outer->launch.ticks == slot->launch.ticks;
    STORE(has_reported, true);
    if (may_be_due && (is_known ? FETCH_ADD(slot->outer->due, -1) > 0
                                : LOAD(orphans) > 0 && FETCH_ADD(orphans, -1) > 0))
        expect(-1);
    return is_known ? slot->outer : NULL;
}

static void report(struct source_operation operation, const struct pending_launch *pending,
                   uint64_t start_ns, const struct few_arguments *arguments)
{
    struct argument_list all;
    all.count = arguments->count;
    __builtin_memcpy(all.items, arguments->items, all.count * sizeof *all.items);
    all.count += kymo_nccl_describe(pending ? LOAD(pending->purpose) : 0, &operation,
                                    all.items + all.count, NCCL_ARGUMENTS);
    operation_report(operation, pending ? &pending->launch : NULL, start_ns, ARGUMENTS(&all));
}

static void report_launched(struct source_operation operation, struct pending_launch *pending,
                            uint64_t start_ns, struct few_arguments *arguments)
{
    if (!pending) {
        report(operation, NULL, start_ns, arguments);
        return;
    }
    uint64_t dependency = EXCHANGE(pending->dependency, 0);
    if (dependency)
        ADD(arguments, operation.api, ARGUMENT_AWAITS, dependency);
    operation.flags |= pending->flags;
    if (!(operation.flags & OPERATION_PINNED) && operation.kind == OPERATION_COPY &&
        ((pending->from_is_pageable && text_equal(operation.name, COPY_TO_DEVICE)) ||
         (pending->to_is_pageable && text_equal(operation.name, COPY_TO_HOST))))
        operation.flags |= OPERATION_PAGEABLE;
    if (operation.flags & OPERATION_PAGEABLE)
        ADD(arguments, "pageable", ARGUMENT_BOOL, true);
    if (operation.flags & OPERATION_BLOCKS)
        ADD(arguments, "synchronous", ARGUMENT_BOOL, true);
    report(operation, pending, start_ns, arguments);
}

void stream_report(struct source_operation operation, uint64_t correlation, uint64_t start_ns,
                   struct few_arguments *arguments)
{
    report_launched(operation, settle(correlation, operation.kind == OPERATION_KERNEL), start_ns,
                    arguments);
}

void stream_report_blit(struct source_operation operation, uint64_t correlation, uint64_t start_ns)
{
    struct pending_launch *pending = settle(correlation, false);
    struct few_arguments arguments;
    arguments.count = 0;
    // A call may take several kernels, whose shares are not known.
    uint64_t bytes = pending ? EXCHANGE(pending->bytes, 0) : 0;
    if (bytes)
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, bytes);
    operation.kind = OPERATION_COPY;
    operation.name = pending && pending->direction ? pending->direction : operation.name;
    report_launched(operation, pending, start_ns, &arguments);
}

void stream_report_untimed(uint64_t correlation)
{
    struct pending_launch *pending = settle(correlation, true);
    // With one missing, a graph's kernels can no longer be told by their order.
    if (pending)
        STORE(pending->purpose, 0);
    if (!pending || pending->launch.id)
        kymo_source_lose(FAILURE_DEVICE_UNTIMED, 1);
}

// Whose they were is not known, but they must not be counted again as never reported.
void stream_report_dropped(uint64_t count)
{
    kymo_source_lose(FAILURE_DEVICE_DROPPED, count);
    uint64_t due = streams_work_due();
    expect(-(int)MIN(MIN(count, due), INT32_MAX));
}
