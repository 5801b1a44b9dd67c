// Reads the counters and metrics that the user chose, and charges their increase to the innermost
// region or traced call, or to a sample's stack.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/resource.h>

#include "agent/events/spans.h"
#include "agent/state.h"
#include "bare/scaling.h"
#include "sources/io/kernel_io.h"

// Out of the way of the low numbers that programs count on, and of select().
#define LOWEST_DESCRIPTOR ((rlim_t)2048)

// X(constant, name)
// clang-format off
#define READINGS(X)                                                                          \
    X(CPU, METRIC_CPU) X(USER, "user_ns") X(SYSTEM, "system_ns") X(PEAK, "peak_memory_bytes") \
    X(MINOR, "minor_faults") X(MAJOR, "major_faults") X(VOLUNTARY, "voluntary_switches")     \
    X(INVOLUNTARY, "involuntary_switches") X(READ, "read_bytes") X(WRITTEN, "written_bytes") \
    X(FETCHED, "storage_read_bytes") X(STORED, "storage_written_bytes")                      \
    X(RECEIVED, "network_received_bytes") X(SENT, "network_sent_bytes")
// clang-format on

#define READING_CONSTANT(constant, name) READING_##constant,
#define READING_NAME(constant, name) name,
enum {
    READINGS(READING_CONSTANT) READING_COUNTERS,
    READING_COUNT = READING_COUNTERS + MAX_COUNTERS
};
_Static_assert(READING_COUNT <= MAX_ARGUMENTS, "one record holds them all");

struct thread_metrics {
    uint64_t at_region[READING_COUNT], at_sample[READING_COUNT];
    uint64_t own_read_bytes; // our own reads of /proc, which the kernel counts for the thread too
    bool is_paused;          // at the last boundary of a slice
    bool busy;
    char text[2 * KIB];
};

THREAD_STATE(struct thread_metrics, metrics_of);

struct open_counter {
    int fd; // 0: none
    uint64_t id;
};

// A forked child inherits the descriptors, and must still know them to close them.
struct open_counters {
    struct open_counter items[MAX_COUNTERS];
};

THREAD_FIELD(struct open_counters, counters_of);

// The program may have closed the descriptor, and be using the number for a file of its own.
static bool is_still_ours(const struct open_counter *counter)
{
    uint64_t id = 0;
    return counter->fd && SYS(ioctl, counter->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == counter->id;
}

static void close_counters(struct thread *thread)
{
    for (size_t i = 0; i < MAX_COUNTERS; i++) {
        struct open_counter *counter = &counters_of(thread)->items[i];
        if (is_still_ours(counter))
            SYS(close, counter->fd);
        counter->fd = 0;
    }
}
ON(thread_release, close_counters, IN_EVERY_SESSION);

static void open_out_of_the_way(struct open_counter *counter, const struct counter_choice *choice)
{
    struct rlimit limit = {0};
    SYS(prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
    long low = counter_open(choice, 0);
    long fd = SYS(fcntl, low, F_DUPFD_CLOEXEC, MIN(limit.rlim_cur / 2, LOWEST_DESCRIPTOR));
    SYS(close, low);
    if (fd > 0 && SYS(ioctl, fd, PERF_EVENT_IOC_ID, &counter->id) == 0)
        counter->fd = (int)fd;
    else
        session_count(FAILURE_COUNTER_LOST);
}

static void read_counters(struct thread *thread, struct thread_metrics *metrics, uint64_t *values)
{
    for (unsigned i = 0; i < agent.options.counter_count; i++) {
        struct open_counter *counter = &counters_of(thread)->items[i];
        struct counter_reading reading = {0};
        if (is_still_ours(counter) && SYS(read, counter->fd, &reading, sizeof reading) > 0) {
            values[READING_COUNTERS + i] = counter_scaled(reading);
            metrics->own_read_bytes += sizeof reading;
        } else if (EXCHANGE(counter->fd, 0)) {
            session_count(FAILURE_COUNTER_LOST);
        }
    }
}

static const char *read_text(struct thread_metrics *metrics, long fd)
{
    long size = SYS(read, fd, metrics->text, sizeof metrics->text - 1);
    size = MAX(size, 0);
    metrics->text[size] = '\0';
    metrics->own_read_bytes += (uint64_t)size;
    return metrics->text;
}

static void read_io(struct thread_metrics *metrics, uint64_t *values)
{
    struct kernel_io io = kernel_io_read();
    values[READING_READ] = excess(io.read, metrics->own_read_bytes);
    values[READING_WRITTEN] = io.written;
    values[READING_FETCHED] = io.fetched;
    values[READING_STORED] = io.stored;
    metrics->own_read_bytes += io.own_read;
}

// After an interface's colon come its received bytes, and eight numbers later those it sent.
static void read_network(struct thread_metrics *metrics, uint64_t *values)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/net/dev", O_RDONLY | O_CLOEXEC);
    int column = -1;
    uint64_t number = 0;
    bool in_number = false;
    for (const char *at; *(at = read_text(metrics, fd));) {
        for (; *at; at++) {
            bool is_digit = *at >= '0' && *at <= '9';
            if (in_number && !is_digit && column >= 0) {
                values[READING_RECEIVED] += column == 0 ? number : 0;
                values[READING_SENT] += column++ == 8 ? number : 0;
            }
            number = is_digit ? number * 10 + (uint64_t)(*at - '0') : 0;
            in_number = is_digit;
            column = *at == ':' ? 0 : *at == '\n' ? -1 : column;
        }
    }
    SYS(close, fd);
}

static void read_metrics(struct thread_metrics *metrics, uint64_t *values)
{
    unsigned chosen = agent.options.metrics;
    struct rusage usage = {0};
    if (chosen & METRICS_CPU)
        values[READING_CPU] = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (chosen & (METRICS_CPU | METRICS_MEMORY | METRICS_FAULTS | METRICS_SWITCHES))
        SYS(getrusage, RUSAGE_THREAD, &usage);
    if (chosen & METRICS_CPU) {
        values[READING_USER] = timeval_to_ns(usage.ru_utime);
        values[READING_SYSTEM] = timeval_to_ns(usage.ru_stime);
    }
    if (chosen & METRICS_MEMORY)
        values[READING_PEAK] = memory_peak_bytes(&usage, &metrics->own_read_bytes);
    if (chosen & METRICS_FAULTS) {
        values[READING_MINOR] = (uint64_t)usage.ru_minflt;
        values[READING_MAJOR] = (uint64_t)usage.ru_majflt;
    }
    if (chosen & METRICS_SWITCHES) {
        values[READING_VOLUNTARY] = (uint64_t)usage.ru_nvcsw;
        values[READING_INVOLUNTARY] = (uint64_t)usage.ru_nivcsw;
    }
    if (chosen & METRICS_IO)
        read_io(metrics, values);
    if (chosen & METRICS_NETWORK)
        read_network(metrics, values);
}

static arena_ref reading_name(unsigned reading)
{
    static const char *const names[] = {READINGS(READING_NAME)};
    static struct cached_name cached_names[READING_COUNT];
    return cached_name_get(&cached_names[reading], NAME_PLAIN,
                           reading < READING_COUNTERS
                               ? names[reading]
                               : agent.options.counters[reading - READING_COUNTERS].name,
                           0);
}

// False if this interrupts another reading; the next one then gets the increase.
static bool take_increases(struct thread *thread, bool for_sample, struct arguments *increases)
{
    struct thread_metrics *metrics = metrics_of(thread);
    if (!metrics || EXCHANGE(metrics->busy, true))
        return false;
    uint64_t values[READING_COUNT] = {0},
             *last = for_sample ? metrics->at_sample : metrics->at_region;
    read_counters(thread, metrics, values);
    read_metrics(metrics, values);
    increases->count = 0;
    for (unsigned i = 0; i < READING_COUNT; i++) {
        if (values[i] > last[i])
            arguments_add(increases, reading_name(i), ARGUMENT_AMOUNT, values[i] - last[i]);
        last[i] = MAX(last[i], values[i]);
    }
    STORE(metrics->busy, false);
    return increases->count;
}

static void begin_reading(struct thread *thread)
{
    close_counters(thread);
    for (unsigned i = 0; i < agent.options.counter_count; i++)
        open_out_of_the_way(&counters_of(thread)->items[i], &agent.options.counters[i]);
    struct arguments before;
    take_increases(thread, false, &before);
    take_increases(thread, true, &before);
}
ON(thread_start, begin_reading, &agent.options.has_metrics);

// An increase across the edge of a window cannot be divided, and is left out.
static void charge_region(struct thread *thread)
{
    struct thread_metrics *metrics = metrics_of(thread);
    if (!metrics)
        return;
    bool was_paused = metrics->is_paused;
    metrics->is_paused = !thread_is_recording(thread);
    struct arguments increases;
    if (!metrics->is_paused && take_increases(thread, false, &increases) && !was_paused)
        emit_at(thread, RECORD_CHARGE, CHARGE_TO_REGION, &increases, ticks_now());
}
ON(slice_boundary, charge_region, &agent.options.has_metrics);

static void charge_sample(struct thread *thread, bool recorded)
{
    struct arguments increases;
    if (take_increases(thread, true, &increases) && recorded)
        lane_emit(thread, &thread->session->lane[LANE_FOR_STACKS], RECORD_CHARGE, CHARGE_TO_SAMPLE,
                  &increases, ticks_now());
}
ON(after_sample, charge_sample, &agent.options.has_metrics);
