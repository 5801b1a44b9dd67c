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
#include "recorder/doorstep.h"
#include "recorder/drain.h"
#include "recorder/experiments.h"
#include "recorder/members.h"
#include "recorder/metrics.h"
#include "recorder/processes.h"
#include "recorder/requests.h"
#include "recorder/symbolizer.h"
#include "recorder/watcher.h"
#include "recorder/windows.h"

#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
#define REAP_PERIOD_NS (100 * NS_PER_MS)
// Between taking its time and being published, an event can be overtaken by this much.
#define SETTLING_NS (100 * NS_PER_MS)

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

static void drain_all(struct recorder *recorder)
{
    for (size_t i = 0; i < recorder->processes.count; i++)
        drain_process(recorder, recorder->processes.items[i]);
}

static void flush_for_reader(struct recorder *recorder)
{
    drain_all(recorder);
    watcher_report_all(recorder);
    uint64_t ns = recorder_now_ns(recorder);
    recorder_name_everything(recorder);
    recorder_update_facts(recorder);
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
        recorder_update_facts(recorder);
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

static void hear_attacher(struct loop *loop)
{
    struct recorder *recorder = &loop->recorder;
    struct pollfd *control = &loop->polled.items[POLL_CONTROL];
    char byte;
    if (recorder->recording->mode == RECORD_ATTACHED && control->revents &&
        recv(control->fd, &byte, 1, MSG_DONTWAIT) == 1) {
        recorder->attached_ns = recorder_now_ns(recorder);
        control->revents = 0;
    }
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
        hear_attacher(loop);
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
