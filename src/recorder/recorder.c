#include "recorder/recorder.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "bare/page.h"
#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "recorder/attach/news.h"
#include "recorder/causal/experiments.h"
#include "recorder/components.h"
#include "recorder/events/late_regions.h"
#include "recorder/events/off_cpu.h"
#include "recorder/governor/mpi_gaps.h"
#include "recorder/metrics/process_metrics.h"
#include "recorder/metrics/system_metrics.h"
#include "recorder/probes/plans.h"
#include "recorder/process/endings.h"
#include "recorder/snapshot/snapshots.h"
#include "recorder/symbols/symbolizer.h"
#include "recorder/transport/drain.h"
#include "recorder/transport/lifecycle.h"
#include "recorder/transport/listener.h"
#include "recorder/transport/requests.h"
#include "recorder/windows.h"
#include "wire/capture_place.h"

// A recorder that is killed loses at most this much.
#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
// Looking for ended processes reads a file of /proc for each.
#define REAP_PERIOD_NS (100 * NS_PER_MS)
// Between taking its time and being published, an event can be overtaken by this much.
#define SETTLING_NS (100 * NS_PER_MS)

// A flush waits for the names, and large DWARF can take many seconds to read.
#define FLUSH_TIMEOUT_NS (60 * NS_PER_S)
// A signal waits for the answer, which takes one turn of the loop unless the recorder is stopped.
#define ASK_TIMEOUT_NS (2 * NS_PER_S)
// Connecting waits only if the recorder's queue is full, and a signal is held up meanwhile.
#define TELL_TIMEOUT_NS (10 * NS_PER_MS)

// The launcher tells how the program has ended as soon as it knows, unless it is stopped.
#define STATUS_TIMEOUT_MS 1000

enum { POLL_CONTROL, POLL_SIGNALS, POLL_WAKE, POLL_LISTENER, POLL_FIXED };
enum timer { TIMER_OFF_CPU, TIMER_METRICS, TIMER_REAP, TIMER_FLUSH, TIMERS };

struct loop {
    struct components parts;
    pollfd_vec polled;
    uint64_t due_ns[TIMERS];
    uint64_t change_ns; // when a window, an experiment, a snapshot or a gap next needs attention
    uint64_t start_ns;  // what windows count from; 0 until attaching is complete
    uint64_t mpi_gap_end_ns;
    bool result_given, must_stop;
};

// A binary that is truncated while we have it mapped then reads as zeros.
static void on_bus_error(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
    if (SYS(mmap, ALIGN_DOWN((uintptr_t)info->si_addr, page_size_bytes()), page_size_bytes(),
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
        SYS(sched_setaffinity, 0, sizeof anywhere, anywhere);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_SETMASK, &ending, NULL);
    // Without a descriptor for them, they end the recorder as they would any program.
    int fd = (int)SYS(signalfd4, -1, &ending, sizeof(uint64_t), SFD_CLOEXEC);
    if (fd < 0)
        sigprocmask(SIG_UNBLOCK, &ending, NULL);
    return fd;
}

static void drain_awake(struct components *parts)
{
    for (size_t i = 0; i < parts->processes.list.count; i++) {
        struct process *process = parts->processes.list.items[i];
        if (!process->is_dormant || drain_is_awaited(process))
            drain_process(parts->drain, process);
    }
}

// Before a flush, which must have the events of those that have only just woken.
static void drain_all(struct components *parts)
{
    uint64_t ns = sink_now_ns(&parts->out);
    VEC_EACH (process, parts->processes.list)
        if ((*process)->is_dormant)
            process_check_activity(*process, ns);
    drain_awake(parts);
}

static void announce_flush(const struct recording *recording, bool is_for_reader)
{
    if (recording->before_flush)
        recording->before_flush(recording, is_for_reader);
}

static void flush_for_reader(struct components *parts, bool is_for_result)
{
    announce_flush(parts->recording, true);
    drain_all(parts);
    off_cpu_report_all(parts->off_cpu);
    uint64_t ns = sink_now_ns(&parts->out);
    components_name_everything(parts);
    components_update_totals(parts);
    if (is_for_result)
        writer_flush_for_result(&parts->out.writer, ns);
    else
        writer_flush_for_reader(&parts->out.writer, ns);
    listener_answer_flushes(parts->listener);
    requests_answer_flushes(parts->requests);
}

static void give_result(struct loop *loop, const struct error *error, bool goes_on)
{
    struct components *parts = &loop->parts;
    const struct recording *recording = parts->recording;
    if (!EXCHANGE(loop->result_given, true))
        recording->on_result(recording,
                             recording->mode == RECORD_SHARED ? rank_clients_leader(parts->clients)
                                                              : recording->control_fd,
                             error, goes_on);
    rank_clients_close(parts->clients);
    requests_answer_finish(parts->requests);
}

static void run_timer(struct components *parts, enum timer timer, uint64_t ns)
{
    if (timer == TIMER_OFF_CPU) {
        off_cpu_poll(parts->off_cpu);
        late_regions_release(&parts->out, parts->names, &parts->processes);
        processes_sample_externally(parts->lifecycle);
    } else if (timer == TIMER_METRICS) {
        system_metrics_read(parts->system);
        process_metrics_read_all(parts->metrics);
    } else if (timer == TIMER_REAP) {
        processes_reap(parts->lifecycle, false);
        if (!experiments_defer_names(parts->experiments))
            symbolizer_submit(parts->symbolizer);
    } else {
        announce_flush(parts->recording, false);
        drain_all(parts);
        endings_watch_memory(parts->endings);
        components_update_totals(parts);
        writer_flush(&parts->out.writer, ns - SETTLING_NS);
    }
}

static void run_timers(struct loop *loop)
{
    struct components *parts = &loop->parts;
    uint64_t frequency = parts->out.settings->process_sampling_freq, ns = sink_now_ns(&parts->out);
    // Totals are still needed when no counters are wanted.
    const uint64_t periods_ns[TIMERS] = {OFF_CPU_PERIOD_NS, NS_PER_S / MAX(frequency, 1),
                                         REAP_PERIOD_NS, FLUSH_PERIOD_NS};
    for (enum timer timer = 0; timer < TIMERS; timer++) {
        if (ns < loop->due_ns[timer])
            continue;
        // A timer first comes due soon, whatever its period, so that a short run gets it too.
        bool is_first = !loop->due_ns[timer];
        if (!is_first)
            run_timer(parts, timer, ns);
        loop->due_ns[timer] =
            ns + (is_first ? MIN(periods_ns[timer],
                                 timer <= TIMER_METRICS ? OFF_CPU_PERIOD_NS : REAP_PERIOD_NS)
                           : periods_ns[timer]);
    }
    uint64_t window_ns =
                 windows_update(parts->windows, loop->start_ns, parts->recording->starts_paused),
             experiment_ns = experiments_step(parts->experiments);
    uint64_t snapshot_ns = snapshots_step(parts->snapshots);
    uint64_t gap_ns = mpi_gaps_update(&loop->mpi_gap_end_ns, &parts->out, parts->control.page);
    loop->change_ns = MIN(MIN(window_ns, experiment_ns), MIN(snapshot_ns, gap_ns));
}

static void wait_for_work(struct loop *loop)
{
    struct components *parts = &loop->parts;
    uint64_t due_ns = loop->change_ns;
    for (enum timer timer = 0; timer < TIMERS; timer++)
        due_ns = MIN(due_ns, loop->due_ns[timer]);
    loop->polled.count = POLL_FIXED;
    listener_add_polled(parts->listener, &loop->polled);
    rank_clients_add_polled(parts->clients, &loop->polled);
    struct timespec timeout = timespec_from_ns(excess(due_ns, sink_now_ns(&parts->out)));
    ppoll(loop->polled.items, loop->polled.count, &timeout, NULL);
    eventfd_t wakeups;
    if (loop->polled.items[POLL_WAKE].revents)
        eventfd_read(parts->control.wake_fd, &wakeups);
}

static void receive_attach_news(struct loop *loop)
{
    struct components *parts = &loop->parts;
    struct pollfd *control = &loop->polled.items[POLL_CONTROL];
    if (parts->recording->mode != RECORD_ATTACHED || !control->revents)
        return;
    bool is_closed;
    if (attach_news_receive(control->fd, &parts->out, &parts->processes, parts->ranks,
                            &is_closed)) {
        // Attaching to a large program can take longer than a window lasts.
        loop->start_ns = sink_now_ns(&parts->out);
        process_metrics_attached(parts->metrics);
        loop->due_ns[TIMER_METRICS] = loop->start_ns; // counters start from this reading
    }
    control->revents = is_closed ? POLLIN : 0;
}

static void receive_root_status(struct loop *loop, int timeout_ms)
{
    struct components *parts = &loop->parts;
    struct pollfd *control = &loop->polled.items[POLL_CONTROL];
    int status;
    if (parts->recording->mode == RECORD_LAUNCHED && control->fd >= 0 &&
        poll(control, 1, timeout_ms) > 0 &&
        recv(control->fd, &status, sizeof status, MSG_DONTWAIT) == sizeof status)
        endings_take_status(parts->endings, parts->recording->root_pid, status,
                            sink_now_ns(&parts->out));
}

// Whether whoever started the recording wants the result now.
static bool root_is_done(struct loop *loop)
{
    struct components *parts = &loop->parts;
    const struct recording *recording = parts->recording;
    struct pollfd *control = &loop->polled.items[POLL_CONTROL];
    struct process *root = process_find(&parts->processes, recording->root_pid);
    bool asked = control->revents || requests_want_finish(parts->requests) ||
                 (recording->mode == RECORD_SHARED && rank_clients_are_done(parts->clients));
    if (control->revents) {
        receive_root_status(loop, 0);
        control->fd = -1;
    }
    if (requests_want_finish(parts->requests) && root)
        process_end(parts->lifecycle, root);
    loop->must_stop |= recording->mode == RECORD_ATTACHED && asked;
    if (asked)
        processes_reap(parts->lifecycle, false);
    return asked || (!root && recording->mode == RECORD_STANDALONE);
}

static void publish_place(const struct components *parts)
{
    struct capture_place *place = capture_place_of(parts->control.page);
    SCOPED_MEMORY char *path = path_absolute(parts->recording->capture_path);
    place->start_ns = parts->out.time.origin.ns;
    text_append(place->path, place->path + sizeof place->path, path);
}

static void record(struct loop *loop)
{
    struct components *parts = &loop->parts;
    publish_place(parts);
    run_timers(loop);
    bool is_shared = parts->recording->mode == RECORD_SHARED;
    while ((parts->processes.list.count || parts->recording->mode == RECORD_ATTACHED ||
            (is_shared && !rank_clients_are_done(parts->clients))) &&
           !loop->must_stop && !parts->out.writer.error && !parts->out.writer.full) {
        control_set_busy(&parts->control, false);
        wait_for_work(loop);
        FETCH_ADD(parts->control.page->heartbeat, 1);
        timebase_update(&parts->out.time);
        // Before the events are read: until the next gap is set, ever more of them come.
        mpi_gaps_update(&loop->mpi_gap_end_ns, &parts->out, parts->control.page);
        listener_receive(parts->listener, loop->polled.items[POLL_LISTENER].revents);
        receive_attach_news(loop);
        if (listener_take_cancel(parts->listener) || loop->polled.items[POLL_SIGNALS].revents)
            snapshots_note_cancel(parts->snapshots);
        rank_clients_receive(parts->clients);
        plans_collect(parts->plans, false);
        requests_answer_planned(parts->requests);
        symbolizer_collect(parts->symbolizer, false);
        drain_awake(parts);
        run_timers(loop);
        if (loop->polled.items[POLL_SIGNALS].revents) {
            catalog_note(parts->out.catalog,
                         "recording ended early: the recorder was told to terminate");
            loop->must_stop = true;
        }
        bool wants_result = !loop->result_given && root_is_done(loop) &&
                            parts->processes.list.count && !loop->must_stop;
        if (listener_wants_flush(parts->listener))
            processes_reap(parts->lifecycle, false);
        if (wants_result || requests_want_flush(parts->requests) ||
            (listener_wants_flush(parts->listener) && (parts->processes.list.count || is_shared)))
            flush_for_reader(parts, wants_result || requests_want_flush(parts->requests) ||
                                        !parts->processes.list.count);
        if (wants_result ||
            (loop->result_given && is_shared && rank_clients_are_done(parts->clients)))
            give_result(loop, parts->out.writer.error, true);
    }
}

void recorder_run(const struct recording *recording)
{
    SCOPED_MEMORY struct loop *loop = NEW(struct loop);
    struct components *parts = &loop->parts;
    int signal_fd = take_over_process(recording);
    struct error *error = components_open(parts, recording);
    loop->start_ns = recording->mode == RECORD_ATTACHED ? 0 : parts->out.time.origin.ns;
    const int descriptors[POLL_FIXED] = {recording->control_fd, signal_fd, parts->control.wake_fd,
                                         recording->listener};
    for (int i = 0; i < POLL_FIXED; i++)
        VEC_PUSH(loop->polled, {.fd = descriptors[i], .events = POLLIN});
    if (!error)
        record(loop);
    if (!parts->processes.list.count)
        receive_root_status(loop, STATUS_TIMEOUT_MS);

    announce_flush(recording, true);
    struct error *closing_error = components_close(parts);
    listener_answer_flushes(parts->listener);
    give_result(loop, error ? error : closing_error, false);

    components_free(parts);
    error_free(error);
    error_free(closing_error);
    VEC_FREE(loop->polled);
    close(signal_fd);
}

void recorder_request_flush(const char *socket_name)
{
    SCOPED_FD int fd = strlen(socket_name) == SESSION_NAME_BYTES
                           ? session_connect(socket_name, FLUSH_TIMEOUT_NS)
                           : -1;
    struct handshake handshake = {.version = SESSION_VERSION, .kind = HANDSHAKE_FLUSH};
    if (fd >= 0 && send(fd, &handshake, sizeof handshake, MSG_NOSIGNAL) > 0)
        recv(fd, &handshake, 1, 0);
}

void recorder_tell_cancel(const struct endpoint *endpoint)
{
    SCOPED_FD int fd = session_connect(endpoint->name, TELL_TIMEOUT_NS);
    struct handshake handshake = {.version = SESSION_VERSION, .kind = HANDSHAKE_CANCEL};
    if (fd >= 0)
        send(fd, &handshake, sizeof handshake, MSG_NOSIGNAL);
}

bool recorder_has_followed(const struct endpoint *endpoint, int pid)
{
    SCOPED_FD int fd = session_connect(endpoint->name, ASK_TIMEOUT_NS);
    struct handshake handshake = {
        .version = SESSION_VERSION, .kind = HANDSHAKE_ASK_PID, .pid = pid};
    return fd >= 0 && send(fd, &handshake, sizeof handshake, MSG_NOSIGNAL) > 0 &&
           recv(fd, &handshake, 1, 0) > 0;
}
