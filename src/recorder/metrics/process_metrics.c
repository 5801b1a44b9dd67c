#include "recorder/metrics/process_metrics.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "base/secrets.h"
#include "recorder/core/recording.h"
#include "recorder/metrics/gauge.h"
#include "recorder/metrics/growth.h"
#include "recorder/metrics/scheduling.h"
#include "recorder/metrics/tallies.h"
#include "recorder/process/procfs.h"

// Each costs four files of /proc. Larger processes take several readings to go round.
#define THREADS_PER_READING ((size_t)32)
// A thread or process that ends sooner gets its totals, but no counter tracks.
#define SHORTEST_CHARTED_NS (20 * NS_PER_MS)
// A process that does not run can still lose pages to the kernel, so it is read now and then.
#define STILL_READINGS_APART 512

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
    WRITE_BANDWIDTH,
    PROCESS_GAUGES,
};

static const struct gauge_kind process_kinds[PROCESS_GAUGES] = {
    [USER_TIME] = {"process.user_time", "ns"},
    [KERNEL_TIME] = {"process.kernel_time", "ns"},
    [UTILIZATION] = {"process.cpu_utilization", "%"},
    [RESIDENT] = {"process.resident_memory", "bytes"},
    [VIRTUAL] = {"process.virtual_memory", "bytes"},
    [PEAK] = {COUNTER_PEAK_MEMORY, "bytes"},
    [MINOR_FAULTS] = {"process.page_faults", "count"},
    [MAJOR_FAULTS] = {"process.major_page_faults", "count"},
    [SWITCHES] = {"process.context_switches", "count"},
    [READ_BYTES] = {"process.read_bytes", "bytes"},
    [WRITTEN_BYTES] = {"process.written_bytes", "bytes"},
    [THREADS] = {"process.threads", "count"},
    [READ_BANDWIDTH] = {"io.read_bandwidth", "bytes/s"},
    [WRITE_BANDWIDTH] = {"io.write_bandwidth", "bytes/s"},
};

enum { THREAD_GAUGES = 3 };
static const struct gauge_kind thread_kinds[THREAD_GAUGES] = {
    {"thread.cpu_time", "ns"},
    {"thread.page_faults", "count"},
    {"thread.context_switches", "count"},
};

// The running total of a counter or metric that is read with each sample.
struct sampled_total {
    uint64_t name;
    struct gauge gauge;
};

struct thread_usage {
    struct gauge gauges[THREAD_GAUGES];
    VEC(struct sampled_total) totals;
    struct thread_scheduling scheduling;
};

struct process_usage {
    struct gauge gauges[PROCESS_GAUGES];
    uint64_t charted_storage_bytes[2]; // read and written
    uint64_t earlier_io_bytes[2];      // likewise, before an attach
    struct growth growth;
    uint64_t measured_ns, measured_cpu_ns; // at the last reading
    uint64_t thread_switches;
    cpu_set_t cores;
    size_t next_thread;      // to be read
    uint64_t still_readings; // since its CPU time last changed
    struct memory_size size; // at the last reading
};

struct process_metrics {
    struct sink *out;
    const struct recording *recording;
    struct processes *processes;
    struct tallies *tallies;
    bool is_attached;
    uint64_t attach_birth; // of the youngest process that was there by then; 0 without an attach
    VEC(struct record_usage) earlier_usage; // by track
    cpu_set_t cores;                        // that any thread may run on
    struct buffer scratch;
};

struct process_metrics *process_metrics_new(struct sink *out, const struct recording *recording,
                                            struct processes *processes, struct tallies *tallies)
{
    struct process_metrics *metrics = NEW(struct process_metrics);
    *metrics = (struct process_metrics){
        .out = out, .recording = recording, .processes = processes, .tallies = tallies};
    return metrics;
}

static void set_for_process(struct sink *out, struct process *process, int which, double value,
                            uint64_t ns)
{
    struct event event = {.ns = ns};
    if (gauge_set(out, &process->usage->gauges[which], process_track(out, process),
                  process_kinds[which], value, &event))
        process_emit(out, process, &event);
}

void metrics_take_earlier_usage(struct process_metrics *metrics, uint32_t track,
                                const struct record_usage *usage)
{
    while (metrics->earlier_usage.count <= track)
        VEC_PUSH(metrics->earlier_usage, {0});
    metrics->earlier_usage.items[track] = *usage;
    metrics->earlier_usage.items[track].peak_bytes = 0; // not a sum
}

// Totals only grow; /proc rounds them down to its ticks.
static void store_usage(struct process_metrics *metrics, uint32_t id,
                        const struct record_usage *usage)
{
    struct track_item track = *track_at(metrics->out->catalog, id);
    struct record_usage earlier = {0};
    if (id < metrics->earlier_usage.count)
        earlier = metrics->earlier_usage.items[id];
    const struct track_item *shared = shared_track_before(&metrics->out->shared, id);
    struct track_item others = shared ? *shared : (struct track_item){0};
    others.peak_bytes = 0; // not a sum
#define RAISE(field) \
    track.field = MAX(track.field, others.field + excess(usage->field, earlier.field))
    RAISE(user_ns), RAISE(system_ns), RAISE(peak_bytes), RAISE(minor_faults), RAISE(major_faults);
    RAISE(voluntary_switches), RAISE(involuntary_switches);
    RAISE(read_bytes), RAISE(written_bytes), RAISE(fetched_bytes);
    if (memcmp(&track, track_at(metrics->out->catalog, id), sizeof track) != 0)
        *track_edit(metrics->out->catalog, id) = track;
}

static void chart_thread(struct process_metrics *metrics, struct process *process,
                         struct traced_thread *thread, const struct record_usage *usage,
                         uint64_t ns)
{
    const struct track_item *track = track_at(metrics->out->catalog, thread->track);
    uint64_t known_switches = track->voluntary_switches + track->involuntary_switches;
    store_usage(metrics, thread->track, usage);
    if (*usage->name && !thread->has_python_name && !track_is_shared(metrics->out, thread->track)) {
        SCOPED_MEMORY char *name = secrets_hide_word(usage->name);
        uint32_t text = catalog_string(metrics->out->catalog, name);
        if (text != track->name)
            track_edit(metrics->out->catalog, thread->track)->name = text;
    }
    STATE_OF(process->usage)->thread_switches +=
        track->voluntary_switches + track->involuntary_switches - known_switches;
    const uint64_t values[THREAD_GAUGES] = {
        track->user_ns + track->system_ns, track->minor_faults + track->major_faults,
        track->voluntary_switches + track->involuntary_switches};
    for (int i = 0; i < THREAD_GAUGES && ns > track->start_ns + SHORTEST_CHARTED_NS; i++) {
        struct event event = {.ns = ns};
        if (gauge_set(metrics->out, &STATE_OF(thread->usage)->gauges[i], thread->track,
                      thread_kinds[i], (double)values[i], &event))
            thread_emit(metrics->out, thread, LANE_FOR_METRICS, &event);
    }
}

static bool began_before_attach(const struct process_metrics *metrics,
                                const struct traced_thread *thread)
{
    return thread->track < metrics->earlier_usage.count &&
           *metrics->earlier_usage.items[thread->track].name;
}

void metrics_take_thread_usage(struct process_metrics *metrics, struct process *process,
                               struct traced_thread *thread, const struct record_usage *usage,
                               uint64_t ns)
{
    // The split between user and kernel time shifts, so the last one replaces what was read before.
    track_edit(metrics->out->catalog, thread->track)->user_ns =
        track_edit(metrics->out->catalog, thread->track)->system_ns = 0;
    chart_thread(metrics, process, thread, usage, ns);
    if (usage->ready_ns)
        scheduling_take_ready(metrics->out, thread, &STATE_OF(thread->usage)->scheduling,
                              began_before_attach(metrics, thread), usage->ready_ns, ns);
}

void metrics_chart_charge(struct sink *out, struct traced_thread *thread, unsigned lane,
                          const struct event *charge)
{
    struct thread_usage *state = STATE_OF(thread->usage);
    struct argument amount;
    for (struct cursor in = cursor_over(charge->arguments); argument_read(&in, &amount);) {
        struct sampled_total *total = NULL;
        VEC_EACH (known, state->totals)
            total = known->name == amount.name ? known : total;
        if (!total)
            (total = VEC_ADD(state->totals))->name = amount.name;
        struct event event = {.ns = charge->ns};
        struct gauge_kind kind = {catalog_text(out->catalog, amount.name), ""};
        if (gauge_set(out, &total->gauge, thread->track, kind,
                      total->gauge.value + (double)amount.value, &event))
            thread_emit(out, thread, lane, &event);
    }
}

static void chart_process(struct process_metrics *metrics, struct process *process,
                          const struct record_usage *usage, uint64_t cpu_ns, uint64_t ns)
{
    struct process_usage *state = STATE_OF(process->usage);
    store_usage(metrics, process_track(metrics->out, process), usage);
    uint64_t since_ns = state->measured_ns ? state->measured_ns : process->start_ns;
    if (ns < process->start_ns + SHORTEST_CHARTED_NS &&
        process->pid != metrics->recording->root_pid)
        return;
    // Utilization is known only afterwards, and holds for the time before.
    bool knows_start = state->measured_ns || metrics->recording->mode != RECORD_ATTACHED;
    if (ns > since_ns + NS_PER_MS && knows_start)
        set_for_process(
            metrics->out, process, UTILIZATION,
            round(100.0 * (double)excess(cpu_ns, state->measured_cpu_ns) / (double)(ns - since_ns)),
            since_ns);
    tallies_take(metrics->tallies, process);
    for (int i = 0; i < 2 && ns > since_ns; i++) {
        uint64_t bytes = excess(process->storage_bytes[i], state->charted_storage_bytes[i]);
        state->charted_storage_bytes[i] += bytes;
        if (process->storage_bytes[i])
            set_for_process(metrics->out, process, READ_BANDWIDTH + i,
                            round((double)bytes * NS_PER_S / (double)(ns - since_ns)), since_ns);
    }
    state->measured_ns = ns;
    state->measured_cpu_ns = cpu_ns;
    const struct track_item track = *track_at(metrics->out->catalog, process->track);
    set_for_process(metrics->out, process, USER_TIME, (double)track.user_ns, ns);
    set_for_process(metrics->out, process, KERNEL_TIME, (double)track.system_ns, ns);
    set_for_process(metrics->out, process, PEAK, (double)track.peak_bytes, ns);
    set_for_process(metrics->out, process, MINOR_FAULTS,
                    (double)(track.minor_faults + track.major_faults), ns);
    set_for_process(metrics->out, process, MAJOR_FAULTS, (double)track.major_faults, ns);
    set_for_process(
        metrics->out, process, SWITCHES,
        (double)MAX(state->thread_switches, track.voluntary_switches + track.involuntary_switches),
        ns);
}

void metrics_take_process_usage(struct process_metrics *metrics, struct process *process,
                                const struct record_usage *usage, uint64_t ns)
{
    struct track_item *track =
        track_edit(metrics->out->catalog, process_track(metrics->out, process));
    track->user_ns = track->system_ns = 0;
    chart_process(metrics, process, usage, usage->user_ns + usage->system_ns, ns);
}

static struct record_usage usage_from(const struct proc_stat *stat)
{
    struct record_usage usage = {.user_ns = stat->user_ns,
                                 .system_ns = stat->system_ns,
                                 .peak_bytes = 0,
                                 .minor_faults = stat->minor_faults,
                                 .major_faults = stat->major_faults};
    memcpy(usage.name, stat->name, sizeof usage.name);
    return usage;
}

static void note_cores(struct process_metrics *metrics, struct process *process,
                       struct traced_thread *thread)
{
    cpu_set_t allowed;
    if (sched_getaffinity(thread->tid, sizeof allowed, &allowed) < 0)
        return;
    scheduling_name_cores(metrics->out->catalog, thread->track, &allowed);
    CPU_OR(&process->usage->cores, &process->usage->cores, &allowed);
    CPU_OR(&metrics->cores, &metrics->cores, &allowed);
    if (fact_value(metrics->out->catalog, FACT_CORES) != (uint64_t)CPU_COUNT(&metrics->cores))
        fact_set(metrics->out->catalog, FACT_CORES, (uint64_t)CPU_COUNT(&metrics->cores));
}

// A kernel that does not count it has no such file, or one of zeros.
static void read_ready_time(struct process_metrics *metrics, const struct process *process,
                            struct traced_thread *thread, uint64_t ns)
{
    const char *text =
        file_text(&metrics->scratch, "/proc/%d/task/%d/schedstat", process->pid, thread->tid);
    if (text && text_take_number(&text))
        scheduling_take_ready(metrics->out, thread, &STATE_OF(thread->usage)->scheduling,
                              began_before_attach(metrics, thread), text_take_number(&text), ns);
}

static void read_threads(struct process_metrics *metrics, struct process *process, uint64_t ns)
{
    struct address_space *space = &process->space;
    // MPI_Init moves its thread from core to core, which must not count as a binding.
    if (space->threads.count <= THREADS_PER_READING)
        CPU_ZERO(&process->usage->cores);
    for (size_t i = 0;
         i < MIN(space->threads.count, THREADS_PER_READING) && !process->has_own_pid_namespace;
         i++) {
        struct traced_thread *thread =
            space->threads.items[process->usage->next_thread++ % space->threads.count];
        struct proc_stat stat;
        if (thread->has_exited ||
            !proc_read_stat(&metrics->scratch, process->pid, thread->tid, &stat))
            continue;
        note_cores(metrics, process, thread);
        read_ready_time(metrics, process, thread, ns);
        struct record_usage usage = usage_from(&stat);
        const char *status =
            file_text(&metrics->scratch, "/proc/%d/task/%d/status", process->pid, thread->tid);
        usage.voluntary_switches = proc_field(status, "voluntary_ctxt_switches:");
        usage.involuntary_switches = proc_field(status, "nonvoluntary_ctxt_switches:");
        const char *io =
            metrics->out->options.io
                ? file_text(&metrics->scratch, "/proc/%d/task/%d/io", process->pid, thread->tid)
                : NULL;
        usage.read_bytes = proc_field(io, "rchar:");
        usage.written_bytes = proc_field(io, "wchar:");
        usage.fetched_bytes = proc_field(io, "read_bytes:");
        chart_thread(metrics, process, thread, &usage, ns);
    }
    scheduling_name_cores(metrics->out->catalog, process_track(metrics->out, process),
                          &process->usage->cores);
}

// True if the process has not run since all its threads were read, and nothing need be read now.
static bool repeat_reading(struct process_metrics *metrics, struct process *process, uint64_t ns)
{
    struct process_usage *state = process->usage;
    if (!process->is_dormant)
        process_check_activity(process, ns);
    if (!state)
        return false;
    bool is_still = state->measured_cpu_ns && process->activity.cpu_ns == state->measured_cpu_ns &&
                    state->measured_ns > metrics->out->resumed_ns;
    state->still_readings = is_still ? state->still_readings + 1 : 0;
    // The first such reading brings the utilization down to 0.
    if (state->still_readings <= 1 + process->space.threads.count / THREADS_PER_READING ||
        (state->still_readings + (uint64_t)process->pid) % STILL_READINGS_APART == 0)
        return false;
    state->measured_ns = ns;
    if (!track_is_shared(metrics->out, process->track))
        growth_take(&state->growth, metrics->out->catalog, process->track,
                    tallies_of_memory(process), state->size, ns);
    return true;
}

void metrics_read_process(struct process_metrics *metrics, struct process *process)
{
    uint64_t ns = sink_now_ns(metrics->out);
    struct proc_stat stat;
    bool is_root = process->pid == metrics->recording->root_pid;
    // While attaching, the agent has not yet said how much of the totals is from before.
    bool is_attaching = metrics->recording->mode == RECORD_ATTACHED && !metrics->is_attached;
    if (is_attaching || process->exit_ns ||
        (ns < process->start_ns + SHORTEST_CHARTED_NS && !is_root) ||
        repeat_reading(metrics, process, ns) ||
        !proc_read_stat(&metrics->scratch, process->pid, 0, &stat) || stat.birth != process->birth)
        return;
    struct process_usage *state = STATE_OF(process->usage);
    read_threads(metrics, process, ns);
    struct record_usage usage = usage_from(&stat);
    const char *status = file_text(&metrics->scratch, "/proc/%d/status", process->pid);
    usage.peak_bytes = proc_field(status, "VmHWM:") * KIB;
    if (!process_has_agent(process))
        state->thread_switches = proc_field(status, "voluntary_ctxt_switches:") +
                                 proc_field(status, "nonvoluntary_ctxt_switches:");
    // Pages of files are a cache, which the kernel takes back when it needs them.
    state->size = (struct memory_size){
        .used_bytes = (proc_field(status, "RssAnon:") + proc_field(status, "VmSwap:")) * KIB,
        .mapped_bytes = proc_field(status, "VmData:") * KIB};
    bool is_first_reading = !state->measured_ns;
    uint64_t cpu_ns = process->activity.cpu_ns;
    chart_process(metrics, process, &usage, cpu_ns ? cpu_ns : stat.user_ns + stat.system_ns, ns);
    if (stat.virtual_bytes && !track_is_shared(metrics->out, process->track)) {
        growth_take(&state->growth, metrics->out->catalog, process->track,
                    tallies_of_memory(process), state->size, ns);
        set_for_process(metrics->out, process, RESIDENT, (double)stat.resident_bytes, ns);
        set_for_process(metrics->out, process, VIRTUAL, (double)stat.virtual_bytes, ns);
    }
    set_for_process(metrics->out, process, THREADS, (double)stat.threads, ns);
    const char *io = file_text(&metrics->scratch, "/proc/%d/io", process->pid);
    for (int i = 0; io && i < 2; i++) {
        uint64_t bytes = proc_field(io, i ? "wchar:" : "rchar:");
        if (is_first_reading && process->birth <= metrics->attach_birth)
            state->earlier_io_bytes[i] = bytes;
        set_for_process(metrics->out, process, READ_BYTES + i,
                        (double)excess(bytes, state->earlier_io_bytes[i]), ns);
    }
}

void process_metrics_read_all(struct process_metrics *metrics)
{
    VEC_EACH (process, metrics->processes->list)
        metrics_read_process(metrics, *process);
}

void process_metrics_attached(struct process_metrics *metrics)
{
    metrics->is_attached = true;
    VEC_EACH (process, metrics->processes->list)
        metrics->attach_birth = MAX(metrics->attach_birth, (*process)->birth);
}

void metrics_end_thread(struct traced_thread *thread)
{
    if (thread->usage)
        VEC_FREE(thread->usage->totals);
    free(thread->usage);
}

void metrics_end_process(struct process *process)
{
    if (process->usage)
        growth_free(&process->usage->growth);
    free(process->usage);
}

void process_metrics_free(struct process_metrics *metrics)
{
    VEC_FREE(metrics->earlier_usage);
    buffer_free(&metrics->scratch);
    free(metrics);
}
