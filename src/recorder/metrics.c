#include "recorder/metrics.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "recorder/gpu_metrics.h"
#include "recorder/processes.h"
#include "recorder/procfs.h"
#include "recorder/tallies.h"

#define THREADS_PER_READING ((size_t)32)
// A thread or process that ends sooner gets its totals, but no counter tracks.
#define SHORTEST_CHARTED_NS (20 * NS_PER_MS)
#define FREQUENCY_PERIOD_NS NS_PER_S

struct gauge_kind {
    const char *name, *unit;
};

enum {
    USER_TIME,
    KERNEL_TIME,
    UTILIZATION,
    RESIDENT,
    VIRTUAL,
    PEAK,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    SWITCHES,
    READ_BYTES,
    WRITTEN_BYTES,
    THREADS,
    READ_BANDWIDTH,
    WRITE_BANDWIDTH
};
static const struct gauge_kind process_kinds[PROCESS_GAUGES] = {
    [USER_TIME] = {"process.user_time", "ns"},
    [KERNEL_TIME] = {"process.kernel_time", "ns"},
    [UTILIZATION] = {"process.cpu_utilization", "%"},
    [RESIDENT] = {"process.resident_memory", "bytes"},
    [VIRTUAL] = {"process.virtual_memory", "bytes"},
    [PEAK] = {"process.peak_memory", "bytes"},
    [MINOR_FAULTS] = {"process.page_faults", "count"},
    [MAJOR_FAULTS] = {"process.major_page_faults", "count"},
    [SWITCHES] = {"process.context_switches", "count"},
    [READ_BYTES] = {"process.read_bytes", "bytes"},
    [WRITTEN_BYTES] = {"process.written_bytes", "bytes"},
    [THREADS] = {"process.threads", "count"},
    [READ_BANDWIDTH] = {"io.read_bandwidth", "bytes/s"},
    [WRITE_BANDWIDTH] = {"io.write_bandwidth", "bytes/s"},
};

static const struct gauge_kind thread_kinds[THREAD_GAUGES] = {
    {"thread.cpu_time", "ns"},
    {"thread.page_faults", "count"},
    {"thread.context_switches", "count"},
};

// Fills in `event` if the value is news.
static bool gauge_set(struct recorder *recorder, struct gauge *gauge, uint32_t track,
                      struct gauge_kind kind, double value, struct event *event)
{
    struct catalog *catalog = recorder->catalog;
    if (!recorder->settings->process_sampling_freq || recorder->paused_since_ticks ||
        (gauge->counter && gauge->value == value))
        return false;
    if (!gauge->counter)
        gauge->counter = counter_add(
            catalog, (struct counter_item){track, catalog_string(catalog, kind.name),
                                           catalog_string(catalog, kind.unit), .holds = 1});
    gauge->value = value;
    event->kind = EVENT_COUNTER;
    event->id = gauge->counter;
    event->value = double_bits(value);
    return true;
}

static void set_for_process(struct recorder *recorder, struct process *process, int which,
                            double value, uint64_t ns)
{
    struct event event = {.ns = ns};
    if (gauge_set(recorder, &process->gauges[which], process_track(recorder, process),
                  process_kinds[which], value, &event))
        process_emit(recorder, process, &event);
}

void metrics_take_earlier_usage(struct recorder *recorder, uint32_t track,
                                const struct record_usage *usage)
{
    while (recorder->earlier_usage.count <= track)
        VEC_PUSH(recorder->earlier_usage, {0});
    recorder->earlier_usage.items[track] = *usage;
    recorder->earlier_usage.items[track].peak_bytes = 0; // not a sum
}

// Totals only grow; /proc rounds them down to its ticks.
static void store_usage(struct recorder *recorder, uint32_t id, const struct record_usage *usage)
{
    struct track_item track = *track_at(recorder->catalog, id);
    struct record_usage earlier = {0};
    if (id < recorder->earlier_usage.count)
        earlier = recorder->earlier_usage.items[id];
#define RAISE(field) track.field = MAX(track.field, excess(usage->field, earlier.field))
    RAISE(user_ns), RAISE(system_ns), RAISE(peak_bytes), RAISE(minor_faults), RAISE(major_faults);
    RAISE(voluntary_switches), RAISE(involuntary_switches);
    RAISE(read_bytes), RAISE(written_bytes), RAISE(fetched_bytes);
    if (*usage->name && track.kind == TRACK_THREAD)
        track.name = catalog_string(recorder->catalog, usage->name);
    if (memcmp(&track, track_at(recorder->catalog, id), sizeof track) != 0)
        *track_edit(recorder->catalog, id) = track;
}

static void chart_thread(struct recorder *recorder, struct process *process,
                         struct traced_thread *thread, const struct record_usage *usage,
                         uint64_t ns)
{
    const struct track_item *track = track_at(recorder->catalog, thread->track);
    uint64_t known_switches = track->voluntary_switches + track->involuntary_switches;
    store_usage(recorder, thread->track, usage);
    process->thread_switches +=
        track->voluntary_switches + track->involuntary_switches - known_switches;
    const uint64_t values[THREAD_GAUGES] = {
        track->user_ns + track->system_ns, track->minor_faults + track->major_faults,
        track->voluntary_switches + track->involuntary_switches};
    for (int i = 0; i < THREAD_GAUGES && ns > track->start_ns + SHORTEST_CHARTED_NS; i++) {
        struct event event = {.ns = ns};
        if (gauge_set(recorder, &thread->gauges[i], thread->track, thread_kinds[i],
                      (double)values[i], &event))
            thread_emit(recorder, thread, LANE_FOR_METRICS, &event);
    }
}

void metrics_take_thread_usage(struct recorder *recorder, struct process *process,
                               struct traced_thread *thread, const struct record_usage *usage,
                               uint64_t ns)
{
    // The split between user and kernel time shifts, so the last one replaces what was read before.
    track_edit(recorder->catalog, thread->track)->user_ns =
        track_edit(recorder->catalog, thread->track)->system_ns = 0;
    chart_thread(recorder, process, thread, usage, ns);
}

void metrics_chart_gains(struct recorder *recorder, struct traced_thread *thread, unsigned lane,
                         const struct event *charge)
{
    struct argument amount;
    for (struct cursor in = cursor_over(charge->arguments); argument_read(&in, &amount);) {
        struct gained *total = NULL;
        VEC_EACH (known, thread->gained)
            total = known->name == amount.name ? known : total;
        if (!total)
            (total = VEC_ADD(thread->gained))->name = amount.name;
        struct event event = {.ns = charge->ns};
        struct gauge_kind kind = {catalog_text(recorder->catalog, amount.name), ""};
        if (gauge_set(recorder, &total->gauge, thread->track, kind,
                      total->gauge.value + (double)amount.value, &event))
            thread_emit(recorder, thread, lane, &event);
    }
}

static void chart_process(struct recorder *recorder, struct process *process,
                          const struct record_usage *usage, uint64_t cpu_ns, uint64_t ns)
{
    store_usage(recorder, process_track(recorder, process), usage);
    uint64_t since_ns = process->measured_ns ? process->measured_ns : process->start_ns;
    if (ns < process->start_ns + SHORTEST_CHARTED_NS &&
        process->pid != recorder->recording->root_pid)
        return;
    // Utilization is known only afterwards, and holds for the time before.
    bool knows_start = process->measured_ns || recorder->recording->mode != RECORD_ATTACHED;
    if (ns > since_ns + NS_PER_MS && knows_start)
        set_for_process(recorder, process, UTILIZATION,
                        round(100.0 * (double)excess(cpu_ns, process->measured_cpu_ns) /
                              (double)(ns - since_ns)),
                        since_ns);
    tallies_take(recorder, process);
    for (int i = 0; i < 2 && ns > since_ns; i++) {
        uint64_t bytes = excess(process->storage_bytes[i], process->charted_storage_bytes[i]);
        process->charted_storage_bytes[i] += bytes;
        if (process->storage_bytes[i])
            set_for_process(recorder, process, READ_BANDWIDTH + i,
                            round((double)bytes * NS_PER_S / (double)(ns - since_ns)), since_ns);
    }
    process->measured_ns = ns;
    process->measured_cpu_ns = cpu_ns;
    const struct track_item track = *track_at(recorder->catalog, process->track);
    set_for_process(recorder, process, USER_TIME, (double)track.user_ns, ns);
    set_for_process(recorder, process, KERNEL_TIME, (double)track.system_ns, ns);
    set_for_process(recorder, process, PEAK, (double)track.peak_bytes, ns);
    set_for_process(recorder, process, MINOR_FAULTS,
                    (double)(track.minor_faults + track.major_faults), ns);
    set_for_process(recorder, process, MAJOR_FAULTS, (double)track.major_faults, ns);
    set_for_process(recorder, process, SWITCHES,
                    (double)MAX(process->thread_switches,
                                track.voluntary_switches + track.involuntary_switches),
                    ns);
}

void metrics_take_process_usage(struct recorder *recorder, struct process *process,
                                const struct record_usage *usage, uint64_t ns)
{
    struct track_item *track = track_edit(recorder->catalog, process_track(recorder, process));
    track->user_ns = track->system_ns = 0;
    chart_process(recorder, process, usage, usage->user_ns + usage->system_ns, ns);
}

static struct record_usage usage_from(const struct proc_stat *stat)
{
    struct record_usage usage = {stat->user_ns, stat->system_ns, 0, stat->minor_faults,
                                 stat->major_faults};
    memcpy(usage.name, stat->name, sizeof usage.name);
    return usage;
}

static void note_cores(struct recorder *recorder, int tid)
{
    cpu_set_t allowed;
    if (sched_getaffinity(tid, sizeof allowed, &allowed) < 0)
        return;
    CPU_OR(&recorder->cores, &recorder->cores, &allowed);
    if (fact_value(recorder->catalog, FACT_CORES) != (uint64_t)CPU_COUNT(&recorder->cores))
        fact_set(recorder->catalog, FACT_CORES, (uint64_t)CPU_COUNT(&recorder->cores));
}

static void note_growth(struct recorder *recorder, struct process *process, uint64_t bytes,
                        uint64_t ns)
{
    uint64_t span_ns = 0, grown = growth_take(&process->growth, bytes, ns, &span_ns);
    if (grown == track_at(recorder->catalog, process->track)->growth_bytes)
        return;
    struct track_item *track = track_edit(recorder->catalog, process->track);
    track->growth_bytes = grown;
    track->growth_ns = span_ns;
}

static void read_threads(struct recorder *recorder, struct process *process, uint64_t ns)
{
    struct address_space *space = &process->space;
    for (size_t i = 0;
         i < MIN(space->threads.count, THREADS_PER_READING) && !process->has_own_pid_namespace;
         i++) {
        struct traced_thread *thread =
            space->threads.items[space->next_measured++ % space->threads.count];
        struct proc_stat stat;
        if (thread->has_left ||
            !proc_read_stat(&recorder->scratch, process->pid, thread->tid, &stat))
            continue;
        note_cores(recorder, thread->tid);
        struct record_usage usage = usage_from(&stat);
        const char *status =
            file_text(&recorder->scratch, "/proc/%d/task/%d/status", process->pid, thread->tid);
        usage.voluntary_switches = proc_field(status, "voluntary_ctxt_switches:");
        usage.involuntary_switches = proc_field(status, "nonvoluntary_ctxt_switches:");
        const char *io = recorder->options.io ? file_text(&recorder->scratch, "/proc/%d/task/%d/io",
                                                          process->pid, thread->tid)
                                              : NULL;
        usage.read_bytes = proc_field(io, "rchar:");
        usage.written_bytes = proc_field(io, "wchar:");
        usage.fetched_bytes = proc_field(io, "read_bytes:");
        chart_thread(recorder, process, thread, &usage, ns);
    }
}

void metrics_read_process(struct recorder *recorder, struct process *process)
{
    uint64_t ns = recorder_now_ns(recorder);
    struct proc_stat stat;
    bool is_root = process->pid == recorder->recording->root_pid;
    // Until then, the agent has not said how much of the totals is from before.
    bool is_attaching = recorder->recording->mode == RECORD_ATTACHED && !recorder->attached_ns;
    if (is_attaching || process->exit_ns ||
        (ns < process->start_ns + SHORTEST_CHARTED_NS && !is_root) ||
        !proc_read_stat(&recorder->scratch, process->pid, 0, &stat) || stat.birth != process->birth)
        return;
    read_threads(recorder, process, ns);
    struct record_usage usage = usage_from(&stat);
    const char *status = file_text(&recorder->scratch, "/proc/%d/status", process->pid);
    usage.peak_bytes = proc_field(status, "VmHWM:") * KIB;
    if (!process_has_agent(process))
        process->thread_switches = proc_field(status, "voluntary_ctxt_switches:") +
                                   proc_field(status, "nonvoluntary_ctxt_switches:");
    clockid_t clock;
    chart_process(recorder, process, &usage,
                  clock_getcpuclockid(process->pid, &clock) == 0 ? sys_clock_ns(clock)
                                                                 : stat.user_ns + stat.system_ns,
                  ns);
    if (stat.virtual_bytes) {
        note_growth(recorder, process, stat.resident_bytes, ns);
        set_for_process(recorder, process, RESIDENT, (double)stat.resident_bytes, ns);
        set_for_process(recorder, process, VIRTUAL, (double)stat.virtual_bytes, ns);
    }
    set_for_process(recorder, process, THREADS, (double)stat.threads, ns);
    const char *io = file_text(&recorder->scratch, "/proc/%d/io", process->pid);
    if (io) {
        set_for_process(recorder, process, READ_BYTES, (double)proc_field(io, "rchar:"), ns);
        set_for_process(recorder, process, WRITTEN_BYTES, (double)proc_field(io, "wchar:"), ns);
    }
}

// With `from_zero`, it counts from its first value.
void metrics_set_for_system(struct recorder *recorder, const char *name, const char *unit,
                            double value, bool from_zero)
{
    uint64_t key = hash_bytes(name, strlen(name)), index = map_get(&recorder->system_gauges, key);
    if (!index) {
        VEC_PUSH(recorder->system_gauge_list, {.first = from_zero ? value : 0});
        map_put(&recorder->system_gauges, key, index = recorder->system_gauge_list.count);
    }
    struct system_gauge *gauge = &recorder->system_gauge_list.items[index - 1];
    struct event event = {.ns = recorder_now_ns(recorder)};
    if (gauge_set(recorder, &gauge->gauge, recorder->system_track, (struct gauge_kind){name, unit},
                  value - gauge->first, &event))
        stream_emit(&recorder->writer, recorder->system_stream, &event);
}

static void read_network(struct recorder *recorder)
{
    static const struct gauge_kind columns[] = {[0] = {"received_bytes", "bytes"},
                                                [1] = {"received_packets", "count"},
                                                [8] = {"sent_bytes", "bytes"},
                                                [9] = {"sent_packets", "count"}};
    for (char *rest = file_text(&recorder->scratch, "/proc/net/dev"); rest;) {
        char *at = strsep(&rest, "\n");
        const char *interface = strsep(&at, ":");
        // An interface that has never received anything is not in use.
        for (size_t i = 0; at && i < COUNT_OF(columns) &&
                           (i || strtoull(at, NULL, 10) || text_ends_with(interface, " lo"));
             i++) {
            double value = (double)strtoull(at, &at, 10);
            SCOPED_MEMORY char *name =
                columns[i].name ? text_format("network.%s.%s", interface + strspn(interface, " "),
                                              columns[i].name)
                                : NULL;
            if (name)
                metrics_set_for_system(recorder, name, columns[i].unit, value, true);
        }
    }
}

static void set_frequency(struct recorder *recorder, long processor, double megahertz)
{
    SCOPED_MEMORY char *name = text_format("cpu%ld.frequency", processor);
    metrics_set_for_system(recorder, name, "MHz", round(megahertz), false);
}

// Rarely, since asking can interrupt every processor.
static void read_frequencies(struct recorder *recorder)
{
    bool has_driver = access("/sys/devices/system/cpu/cpu0/cpufreq", F_OK) == 0;
    for (long processor = 0, count = sysconf(_SC_NPROCESSORS_CONF); has_driver && processor < count;
         processor++) {
        const char *text =
            file_text(&recorder->scratch, "/sys/devices/system/cpu/cpu%ld/cpufreq/scaling_cur_freq",
                      processor);
        if (text)
            set_frequency(recorder, processor, strtod(text, NULL) / 1000);
    }
    long processor = 0;
    for (char *rest = has_driver ? NULL : file_text(&recorder->scratch, "/proc/cpuinfo"); rest;) {
        const char *line = strsep(&rest, "\n"), *value = strchr(line, ':');
        if (value && text_after(line, "processor"))
            processor = strtol(value + 1, NULL, 10);
        else if (value && text_after(line, "cpu MHz"))
            set_frequency(recorder, processor, strtod(value + 1, NULL));
    }
}

void metrics_read_system(struct recorder *recorder)
{
    uint64_t ns = recorder_now_ns(recorder);
    if (!recorder->settings->process_sampling_freq)
        return;
    read_network(recorder);
    gpu_metrics_read(recorder);
    if (ns >= recorder->frequencies_read_ns + FREQUENCY_PERIOD_NS) {
        recorder->frequencies_read_ns = ns;
        read_frequencies(recorder);
    }
}
