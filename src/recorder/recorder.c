#include "recorder/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/secrets.h"
#include "recorder/doorstep.h"
#include "recorder/drain.h"
#include "recorder/experiments.h"
#include "recorder/file_totals.h"
#include "recorder/gpu_metrics.h"
#include "recorder/members.h"
#include "recorder/metrics.h"
#include "recorder/module_files.h"
#include "recorder/probes.h"
#include "recorder/processes.h"
#include "recorder/requests.h"
#include "recorder/symbolizer.h"
#include "recorder/tallies.h"
#include "recorder/watcher.h"
#include "recorder/windows.h"
#include "settings/sources.h"

#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
#define REAP_PERIOD_NS (100 * NS_PER_MS)
// Between taking its time and being published, an event can be overtaken by this much.
#define SETTLING_NS (100 * NS_PER_MS)
#define BRIEF_RUN_NS (50 * NS_PER_MS)

enum { POLL_CONTROL, POLL_SIGNALS, POLL_WAKE, POLL_LISTENER, POLL_FIXED };
enum duty { DUTY_WATCH, DUTY_METRICS, DUTY_REAP, DUTY_FLUSH, DUTIES };

struct loop {
    struct recorder recorder;
    VEC(struct pollfd) polled;
    uint64_t due_ns[DUTIES], change_ns;
    bool result_given, must_stop;
};

// A job's name tells its captures from an earlier run's. A node has several if some of its ranks
// start after others have ended.
static struct error *create_capture(struct recording *recording, const char *folder)
{
    struct utsname system;
    uname(&system);
    const char *host = *system.nodename && !strchr(system.nodename, '/') ? system.nodename : "node";
    for (int number = 1;; number++) {
        free(recording->capture_path);
        recording->capture_path =
            !recording->job ? number == 1
                                  ? text_format("%s/%s" CAPTURE_SUFFIX, folder, host)
                                  : text_format("%s/%s.%d" CAPTURE_SUFFIX, folder, host, number)
            : number == 1
                ? text_format("%s/%s.%s" CAPTURE_SUFFIX, folder, host, recording->job)
                : text_format("%s/%s.%d.%s" CAPTURE_SUFFIX, folder, host, number, recording->job);
        recording->capture_fd =
            open(recording->capture_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (recording->capture_fd >= 0)
            return NULL;
        if (errno != EEXIST || !(recording->job || recording->settings->causal))
            return error_errno("cannot write %s", recording->capture_path);
    }
}

struct error *recording_prepare(struct recording *recording, const struct settings *settings,
                                const char *folder)
{
    recording->settings = settings;
    recording->control_fd = -1;
    if (recording->mode == RECORD_LAUNCHED || recording->mode == RECORD_ATTACHED) {
        recording->listener =
            ticket_create(&recording->ticket) ? session_listen(&recording->ticket) : -errno;
        errno = -recording->listener;
        if (recording->listener < 0)
            return error_errno("cannot make the socket that programs report to");
    }
    TRY(create_capture(recording, folder));
    timebase_begin(&recording->time, settings->clock == USE_CLOCK_AUTO
                                         ? timebase_kernel_trusts_cycles()
                                         : settings->clock == USE_CLOCK_TSC);
    return NULL;
}

// A binary that is truncated while we have it mapped then reads as zeros.
static void on_bus_error(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
    if (SYS(mmap, ALIGN_DOWN((uintptr_t)info->si_addr, CPU_PAGE_BYTES), CPU_PAGE_BYTES,
            PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) < 0)
        _exit(STATUS_FAILED);
}

static int take_over_process(const struct recording *recording)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    // Schedulers send these to every process of a job, as a warning.
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    // A launcher may have bound us to one rank's core. The kernel keeps what the cpuset allows.
    cpu_set_t anywhere[8];
    memset(anywhere, 0xff, sizeof anywhere);
    if (recording->is_launched_rank)
        sched_setaffinity(0, sizeof anywhere, anywhere);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_SETMASK, &ending, NULL);
    return signalfd(-1, &ending, SFD_CLOEXEC);
}

static void describe_run(struct recorder *recorder)
{
    const struct recording *recording = recorder->recording;
    struct catalog *catalog = recorder->catalog;
    struct utsname system;
    uname(&system);
    SCOPED_BUFFER(settings);
    settings_write(recorder->settings, false, &settings);
    SCOPED_MEMORY char *socket_name = text_copy_part(recording->ticket.name, SESSION_NAME_BYTES),
                       *warning;
    recorder->options = job_agent_options(recorder->settings, &recorder->time, &warning);
    if (warning)
        catalog_note(catalog, "%s", warning);

    uint64_t start_ns = recorder->time.origin.ns;
    fact_set(catalog, FACT_START_NS, start_ns);
    fact_set(catalog, FACT_CALENDAR_NS,
             sys_clock_ns(CLOCK_REALTIME) - (sys_clock_ns(CLOCK_MONOTONIC) - start_ns));
    fact_set(catalog, FACT_SAMPLING_HZ, recorder->settings->sampling_freq);
    fact_set(catalog, FACT_IO, recorder->options.io && recording->mode != RECORD_ATTACHED);
    fact_set(catalog, FACT_PYTHON, recorder->options.python);
    fact_set(catalog, FACT_METERED, recorder->options.meters_regions);
    SCOPED_MEMORY char *command = secrets_hidden(recording->command);
    fact_set_text(catalog, FACT_COMMAND, command);
    fact_set_text(catalog, FACT_HOST, system.nodename);
    fact_set_text(catalog, FACT_VERSION, KYMO_VERSION);
    fact_set_text(catalog, FACT_SETTINGS, buffer_text(&settings));
    fact_set_text(catalog, FACT_TRIGGER,
                  !recorder->options.sample_period_ns ? "off"
                  : *recorder->options.trigger.name   ? recorder->options.trigger.name
                  : recorder->options.use_perf        ? "perf"
                                                      : "timer");
    fact_set_text(catalog, FACT_CLOCK, recorder->time.uses_cycles ? "tsc" : "monotonic");
    fact_set_text(catalog, FACT_SOCKET, socket_name);
    recorder->system_track =
        track_add(catalog, (struct track_item){.kind = TRACK_SYSTEM,
                                               .name = catalog_string(catalog, system.nodename),
                                               .start_ns = start_ns});
    recorder->system_stream = stream_open(recorder->system_track);
}

static struct error *recorder_open(struct recorder *recorder, const struct recording *recording)
{
    const struct settings *settings = recording->settings;
    *recorder = (struct recorder){.recording = recording,
                                  .settings = settings,
                                  .time = recording->time,
                                  .catalog = &recorder->writer.catalog};
    writer_open(&recorder->writer, recording->capture_fd, recording->capture_path,
                (struct writer_limits){settings->summary_only, settings->keep_last,
                                       settings->keep_last_size, settings->max_size});
    selection_begin(&recorder->selection, settings);
    struct error *error = job_open(&recorder->job, JOB_BYTES(settings->causal));
    worker_init(&recorder->planner, recorder->job.wake_fd);
    worker_init(&recorder->symbolizer, recorder->job.wake_fd);
    timebase_update(&recorder->time);
    describe_run(recorder);
    experiments_begin(recorder);
    if (recording->mode == RECORD_SHARED)
        return error;
    struct process *root = process_expect(recorder, recording->root_pid, recorder->time.origin.ns);
    process_announce_exec(root, recording->root_path, recording->root_verdict);
    return error;
}

static void drain_all(struct recorder *recorder)
{
    for (size_t i = 0; i < recorder->processes.count; i++)
        drain_process(recorder, recorder->processes.items[i]);
}

static void update_facts(struct recorder *recorder)
{
    probes_store_counts(recorder);
    VEC_EACH (process, recorder->processes)
        tallies_take(recorder, *process);
    fact_set(recorder->catalog, FACT_PROBE_EVENTS, recorder->probe_events);
    fact_set(recorder->catalog, FACT_RECORDER_CPU_NS, sys_clock_ns(CLOCK_THREAD_CPUTIME_ID));
    uint32_t unreachable =
        recorder->job.page ? EXCHANGE(recorder->job.page->children_unreachable, 0) : 0;
    fact_increase(recorder->catalog, FACT_PROCESSES_UNSEEN, unreachable);
    if (unreachable)
        catalog_note(recorder->catalog,
                     "some children were not recorded: they could not reach the recorder");
}

static void name_everything(struct recorder *recorder)
{
    job_set_busy(&recorder->job, true);
    symbolizer_submit(recorder,
                      !recorder->processes.count &&
                          recorder_now_ns(recorder) < recorder->time.origin.ns + BRIEF_RUN_NS);
    worker_collect(&recorder->symbolizer, true);
}

static void flush_for_reader(struct recorder *recorder)
{
    drain_all(recorder);
    watcher_report_all(recorder);
    uint64_t ns = recorder_now_ns(recorder);
    name_everything(recorder);
    update_facts(recorder);
    writer_flush(&recorder->writer, ns);
    doorstep_answer_flushes(recorder);
    recorder->flush_requested = false;
    requests_release(recorder, NULL);
}

static void give_result(struct loop *loop, const struct error *error, bool goes_on)
{
    struct recorder *recorder = &loop->recorder;
    const struct recording *recording = recorder->recording;
    if (!EXCHANGE(loop->result_given, true))
        recording->on_result(recording,
                             recording->mode == RECORD_SHARED ? members_leader(recorder)
                                                              : recording->control_fd,
                             error, goes_on);
    members_dismiss(recorder);
    if (recorder->farewell)
        request_mark_answered(recorder->farewell);
    recorder->farewell = NULL;
    arena_close(&recorder->farewell_arena);
}

static void do_duty(struct recorder *recorder, enum duty duty, uint64_t ns)
{
    if (duty == DUTY_WATCH) {
        watcher_look(recorder);
    } else if (duty == DUTY_METRICS) {
        metrics_read_system(recorder);
        VEC_EACH (process, recorder->processes)
            metrics_read_process(recorder, *process);
    } else if (duty == DUTY_REAP) {
        processes_reap(recorder, false);
        symbolizer_submit(recorder, false);
    } else {
        update_facts(recorder);
        writer_flush(&recorder->writer, ns - SETTLING_NS);
    }
}

static void do_duties(struct loop *loop)
{
    struct recorder *recorder = &loop->recorder;
    uint64_t frequency = recorder->settings->process_sampling_freq, ns = recorder_now_ns(recorder);
    // Totals are still needed when no counters are wanted.
    const uint64_t periods_ns[DUTIES] = {WATCHER_PERIOD_NS, NS_PER_S / MAX(frequency, 1),
                                         REAP_PERIOD_NS, FLUSH_PERIOD_NS};
    for (enum duty duty = 0; duty < DUTIES; duty++) {
        if (ns < loop->due_ns[duty])
            continue;
        bool is_first = !loop->due_ns[duty];
        if (!is_first)
            do_duty(recorder, duty, ns);
        loop->due_ns[duty] =
            ns + (is_first ? MIN(periods_ns[duty],
                                 duty <= DUTY_METRICS ? WATCHER_PERIOD_NS : REAP_PERIOD_NS)
                           : periods_ns[duty]);
    }
    uint64_t window_ns = windows_update(recorder), experiment_ns = experiments_step(recorder);
    loop->change_ns = MIN(window_ns, experiment_ns);
}

static void wait_for_work(struct loop *loop)
{
    struct recorder *recorder = &loop->recorder;
    uint64_t due_ns = loop->change_ns;
    for (enum duty duty = 0; duty < DUTIES; duty++)
        due_ns = MIN(due_ns, loop->due_ns[duty]);
    loop->polled.count = POLL_FIXED;
    VEC_EACH (fd, recorder->callers)
        VEC_PUSH(loop->polled, {*fd, POLLIN});
    VEC_EACH (member, recorder->members)
        if (!member->has_ended)
            VEC_PUSH(loop->polled, {member->fd, POLLIN});
    struct timespec timeout = timespec_from_ns(excess(due_ns, recorder_now_ns(recorder)));
    ppoll(loop->polled.items, loop->polled.count, &timeout, NULL);
    eventfd_t rings;
    if (loop->polled.items[POLL_WAKE].revents)
        eventfd_read(recorder->job.wake_fd, &rings);
}

// Whether whoever started the recording wants the result now.
static bool root_is_done(struct loop *loop)
{
    struct recorder *recorder = &loop->recorder;
    const struct recording *recording = recorder->recording;
    struct pollfd *control = &loop->polled.items[POLL_CONTROL];
    struct process *root = process_find(recorder, recording->root_pid);
    bool asked = control->revents || recorder->farewell ||
                 (recording->mode == RECORD_SHARED && members_are_done(recorder));
    if (control->revents)
        control->fd = -1;
    if (recorder->farewell && root)
        process_end(recorder, root);
    loop->must_stop |= recording->mode == RECORD_ATTACHED && (asked || !root);
    if (asked)
        processes_reap(recorder, false);
    return asked || (!root && recording->root_pid && recording->mode != RECORD_LAUNCHED);
}

static void record(struct loop *loop)
{
    struct recorder *recorder = &loop->recorder;
    do_duties(loop);
    bool is_shared = recorder->recording->mode == RECORD_SHARED;
    while ((recorder->processes.count || (is_shared && !members_are_done(recorder))) &&
           !loop->must_stop && !recorder->writer.error && !recorder->writer.full) {
        job_set_busy(&recorder->job, false);
        wait_for_work(loop);
        FETCH_ADD(recorder->job.page->heartbeat, 1);
        timebase_update(&recorder->time);
        if (loop->polled.items[POLL_LISTENER].revents || recorder->callers.count)
            doorstep_receive(recorder);
        members_hear(recorder);
        worker_collect(&recorder->planner, false);
        worker_collect(&recorder->symbolizer, false);
        drain_all(recorder);
        do_duties(loop);
        if (loop->polled.items[POLL_SIGNALS].revents) {
            catalog_note(recorder->catalog,
                         "recording ended early: the recorder was told to terminate");
            loop->must_stop = true;
        }
        bool wants_result = !loop->result_given && root_is_done(loop) &&
                            recorder->processes.count && !loop->must_stop;
        if (recorder->flush_callers.count)
            processes_reap(recorder, false);
        if (wants_result || recorder->flush_requested ||
            (recorder->flush_callers.count && (recorder->processes.count || is_shared)))
            flush_for_reader(recorder);
        if (wants_result || (loop->result_given && is_shared && members_are_done(recorder)))
            give_result(loop, recorder->writer.error, true);
    }
}

static void recorder_free(struct recorder *recorder)
{
    module_files_free(recorder);
    file_totals_free(recorder);
    gpu_metrics_free(recorder);
    selection_free(&recorder->selection);
    struct map *maps[] = {&recorder->processes_by_pid, &recorder->jump_targets,
                          &recorder->locations,        &recorder->stacks,
                          &recorder->frames,           &recorder->system_gauges};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    void *arrays[] = {recorder->processes.items,
                      recorder->probes.items,
                      recorder->probed_files.items,
                      recorder->counts.items,
                      recorder->system_gauge_list.items,
                      recorder->scratch.items,
                      recorder->arguments.items,
                      recorder->unwind_cache,
                      recorder->members.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

static struct error *recorder_close(struct recorder *recorder)
{
    doorstep_close(recorder);
    // Programs that go on stop writing now, unless one waits for the answer to its farewell.
    if (!recorder->farewell && recorder->job.page)
        STORE(recorder->job.page->alive.word, 0);
    worker_stop(&recorder->planner);
    processes_reap(recorder, true);
    uint64_t end_ns = recorder_now_ns(recorder);
    metrics_read_system(recorder);
    gpu_metrics_check_choice(recorder);
    if (settings_want_probes(recorder->settings) && !recorder->settings->causal &&
        !fact_value(recorder->catalog, FACT_FUNCTIONS_FOUND))
        catalog_note(recorder->catalog, NOTE_NOTHING_SELECTED);
    update_facts(recorder);
    // Sealed first, in case naming takes longer than a scheduler waits.
    if (recorder->symbolizer.first)
        writer_flush(&recorder->writer, end_ns);
    name_everything(recorder);
    worker_stop(&recorder->symbolizer);
    experiments_end(recorder);
    stream_release(recorder->system_stream);
    return writer_close(&recorder->writer, end_ns);
}

void recorder_run(const struct recording *recording)
{
    SCOPED_MEMORY struct loop *loop = NEW(struct loop);
    struct recorder *recorder = &loop->recorder;
    int signal_fd = take_over_process(recording);
    struct error *error = recorder_open(recorder, recording);
    const int descriptors[POLL_FIXED] = {recording->control_fd, signal_fd, recorder->job.wake_fd,
                                         recording->listener};
    for (int i = 0; i < POLL_FIXED; i++)
        VEC_PUSH(loop->polled, {descriptors[i], POLLIN});
    if (!error)
        record(loop);

    struct error *closing_error = recorder_close(recorder);
    doorstep_answer_flushes(recorder);
    give_result(loop, error ? error : closing_error, false);
    job_close(&recorder->job);
    recorder_free(recorder);
    error_free(error);
    error_free(closing_error);
    VEC_FREE(loop->polled);
    close(signal_fd);
}
