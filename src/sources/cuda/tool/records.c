#include "sources/cuda/tool/records.h"

#include "agent/spinlock.h"
#include "bare/text.h"
#include "sources/cuda/tool/cupti.h"
#include "sources/cuda/tool/driver.h"
#include "sources/gpu/tool/memory.h"
#include "sources/gpu/tool/streams.h"

#define CLOCK_READINGS 5
// No record is older when it comes, unless it was stamped by another clock.
#define OLDEST_RECORD_NS (24 * 3600 * NS_PER_S)

struct reading {
    uint64_t theirs, ns;
};

struct clock {
    int64_t offset_ns; // of CUPTI's own
    uint64_t (*read)(void);
    struct reading first, last; // of the program's
};

static uint32_t spinlock;
static struct clock shared_clock;
static uint64_t untimed;

static struct reading clock_read(uint64_t (*read)(void))
{
    struct reading best = {0};
    uint64_t tightest_ns = UINT64_MAX;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        uint64_t before = host_now_ns(), theirs = read(), width_ns = host_now_ns() - before;
        if (width_ns < tightest_ns) {
            tightest_ns = width_ns;
            best = (struct reading){.theirs = theirs, .ns = before + width_ns / 2};
        }
    }
    return best;
}

static struct clock clock_now(void)
{
    spinlock_acquire(&spinlock);
    struct clock clock = shared_clock;
    spinlock_release(&spinlock);
    if (clock.read)
        clock.last = clock_read(clock.read);
    else
        clock.offset_ns = clock_offset_ns(cupti.GetTimestamp);
    return clock;
}

static int read_wall_clock(uint64_t *ns)
{
    struct timespec now;
    int status = clock_gettime(CLOCK_REALTIME, &now);
    *ns = timespec_to_ns(now);
    return status;
}

void records_use_clock(uint64_t (*read)(void))
{
    struct clock clock = {.offset_ns = clock_offset_ns(read_wall_clock), .read = read};
    if (read)
        clock.first = clock_read(read);
    spinlock_acquire(&spinlock);
    // The longer a clock has been watched, the better its rate is known.
    if (read != shared_clock.read)
        shared_clock = clock;
    spinlock_release(&spinlock);
}

struct interval {
    uint64_t start_ns, duration_ns;
};

// Records from before the program set its clock may still have CUPTI's.
static struct interval on_host(const struct clock *clock, uint64_t start, uint64_t end)
{
    if (clock->read && clock->last.theirs > clock->first.theirs) {
        double ns_per_unit = (double)(clock->last.ns - clock->first.ns) /
                             (double)(clock->last.theirs - clock->first.theirs),
               age_ns = (double)(int64_t)(clock->last.theirs - start) * ns_per_unit;
        if (__builtin_fabs(age_ns) < (double)OLDEST_RECORD_NS)
            return (struct interval){clock->last.ns - (uint64_t)(int64_t)age_ns,
                                     (uint64_t)((double)excess(end, start) * ns_per_unit)};
    }
    return (struct interval){start + (uint64_t)clock->offset_ns, excess(end, start)};
}

// What kernels, copies and fills have in common.
struct work {
    uint64_t start, end;
    uint32_t device, stream, correlation;
};

// Times are missing if the device had no memory for them, or if a forced flush did not wait.
static void report(const struct clock *clock, struct source_operation operation, struct work work,
                   struct few_arguments *arguments)
{
    if (!work.start || !work.end) {
        FETCH_ADD(untimed, 1);
        stream_report_untimed(work.correlation);
        return;
    }
    char queue[24] = "stream ";
    text_append_number(queue + strlen(queue), work.stream);
    const struct device *device = device_numbered(work.device);
    struct interval interval = on_host(clock, work.start, work.end);
    operation.api = API_NAME;
    operation.device = device->name;
    operation.device_id = device->id;
    operation.queue = queue;
    operation.duration_ns = interval.duration_ns;
    stream_report(operation, work.correlation, interval.start_ns, arguments);
}

static void take_kernel(const struct clock *clock, const struct kernel_activity *kernel)
{
    struct few_arguments arguments;
    arguments.count = 0;
    add_shape(&arguments, (const uint64_t[]){kernel->grid[0], kernel->grid[1], kernel->grid[2]},
              (const uint64_t[]){kernel->block[0], kernel->block[1], kernel->block[2]});
    ADD(&arguments, "shared_bytes", ARGUMENT_UINT,
        kernel->static_shared_bytes + kernel->dynamic_shared_bytes);
    report(clock,
           (struct source_operation){.kind = OPERATION_KERNEL,
                                     .name = kernel->name ? kernel->name : "kernel"},
           (struct work){kernel->start_ns, kernel->end_ns, kernel->device, kernel->stream,
                         kernel->correlation},
           &arguments);
}

static bool involves(const struct copy_activity *copy, unsigned memory)
{
    return copy->from_memory == memory || copy->to_memory == memory;
}

static void take_copy(const struct clock *clock, const struct copy_activity *copy)
{
    static const char *const directions[] = {"copy",         COPY_TO_DEVICE, COPY_TO_HOST,
                                             COPY_TO_DEVICE, COPY_TO_HOST,   COPY_ON_DEVICE,
                                             COPY_ON_DEVICE, COPY_ON_DEVICE, COPY_ON_DEVICE,
                                             COPY_ON_HOST,   "peer to peer"};
    struct source_operation operation = {.kind = OPERATION_COPY, .name = "fill"};
    if (copy->kind != ACTIVITY_FILL) {
        operation.name = directions[copy->direction < COUNT_OF(directions) ? copy->direction : 0];
        operation.flags = involves(copy, PAGEABLE_MEMORY) ? OPERATION_PAGEABLE
                          : involves(copy, PINNED_MEMORY) ? OPERATION_PINNED
                                                          : 0;
    }
    struct few_arguments arguments;
    arguments.count = 0;
    ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, copy->bytes);
    report(clock, operation,
           (struct work){copy->start_ns, copy->end_ns, copy->device, copy->stream,
                         copy->kind == ACTIVITY_PEER_COPY ? copy->peer_correlation
                                                          : copy->correlation},
           &arguments);
}

static void take_unified(const struct clock *clock, const struct unified_activity *record)
{
    struct interval interval = on_host(clock, record->start_ns, record->end_ns);
    struct unified_event event = {.api = API_NAME,
                                  .address = record->address,
                                  .amount = record->value,
                                  .start_ns = record->start_ns ? interval.start_ns : host_now_ns(),
                                  .duration_ns = record->start_ns ? interval.duration_ns : 0};
    switch (record->counter) {
    case COUNTER_TO_DEVICE:
    case COUNTER_BETWEEN_DEVICES:
        event.kind =
            record->counter == COUNTER_TO_DEVICE ? UNIFIED_TO_DEVICE : UNIFIED_BETWEEN_DEVICES;
        event.device = device_numbered(record->to_device);
        break;
    case COUNTER_TO_HOST:
    case COUNTER_DEVICE_FAULTS:
        event.kind = record->counter == COUNTER_TO_HOST ? UNIFIED_TO_HOST : UNIFIED_DEVICE_FAULTS;
        event.device = device_numbered(record->from_device);
        break;
    case COUNTER_HOST_FAULT: // its value is an instruction's address, and its end means nothing
        event.kind = UNIFIED_HOST_FAULTS;
        event.amount = 1;
        event.duration_ns = 0;
        break;
    default:
        return;
    }
    unified_report(&event);
}

void records_take(uint8_t *buffer, size_t size)
{
    if (!buffer || !size)
        return;
    struct clock clock = clock_now();
    for (void *record = NULL; cupti.ActivityGetNextRecord(buffer, size, &record) == 0;) {
        uint32_t kind = *(const uint32_t *)record;
        if (kind == ACTIVITY_KERNEL || kind == ACTIVITY_SERIAL_KERNEL)
            take_kernel(&clock, record);
        else if (kind == ACTIVITY_COPY || kind == ACTIVITY_FILL || kind == ACTIVITY_PEER_COPY)
            take_copy(&clock, record);
        else if (kind == ACTIVITY_UNIFIED)
            take_unified(&clock, record);
    }
}

uint64_t records_untimed(void)
{
    return LOAD(untimed);
}
