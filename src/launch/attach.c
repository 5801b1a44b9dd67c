#include "launch/attach.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "base/units.h"
#include "launch/installation.h"
#include "launch/job/nodes.h"
#include "launch/job/tracers.h"
#include "launch/recorder_process.h"
#include "recorder/attach/attach.h"
#include "recorder/attach/news.h"
#include "recorder/attach/target.h"
#include "recorder/python/interpreter_file.h"
#include "recorder/windows.h"

// How soon the job's end is noticed.
#define ALIVE_POLL_NS (50 * NS_PER_MS)
// Looking for new processes reads a file for each one of the node. It gets 0.5% of a core at most.
#define LEAST_SCAN_PERIOD_NS NS_PER_S
#define SCAN_PERIOD_IN_COSTS 200
// The ranks of a job tend to fail alike. The capture's notes have all.
#define MOST_FAILURES_SHOWN 3

enum sighting { NEVER_SEEN, SEEN_ONCE, DEALT_WITH };

struct attachment {
    const struct launch *launch;
    const struct job *job;
    const struct nodes *nodes; // NULL unless kymo runs under a launcher
    char *agent_path;
    int signal_fd;
    struct recorder_process recorder;
    job_process_vec attached;
    struct map sightings; // by pid and birth
    size_t failures;
    uint64_t scan_due_ns;
};

static uint64_t key_of(const struct job_process *process)
{
    return key_pair((uint32_t)process->pid, (uint32_t)process->birth);
}

static struct error *load_agent(const void *context, int pid)
{
    const struct attachment *work = context;
    return attach_agent(pid, work->agent_path, &work->recorder.recording.endpoint);
}

// Without --python and --heap, this only asks Python's threads for their names. Others are spared
// another stop.
static struct error *start_python(const void *context, int pid)
{
    const struct attachment *work = context;
    const struct settings *settings = work->launch->settings;
    SCOPED(proc_maps_free) proc_mapping_vec maps = target_maps(pid);
    id_vec threads = target_threads(pid);
    bool is_wanted = settings->python || settings->heap;
    VEC_EACH (mapping, maps)
        is_wanted |= threads.count > 1 && mapping->path &&
                     interpreter_file_has_name(text_base_name(mapping->path));
    VEC_FREE(threads);
    return is_wanted ? attach_python(pid, work->agent_path) : NULL;
}

// False if it has failed.
static bool start_python_in_all(const struct attachment *work)
{
    const struct settings *settings = work->launch->settings;
    SCOPED(traced_vec_free) traced_vec all = {0};
    VEC_EACH (process, work->attached)
        if (job_process_is_alive(process))
            VEC_PUSH(all, {.process = *process});
    tracers_run(&all, start_python, work, work->signal_fd);
    VEC_EACH (traced, all) {
        if (traced->error && (settings->python || settings->heap)) {
            log_message("Python%s may be missing: %s",
                        settings->python ? " calls that were already running" : "'s small objects",
                        traced->error->message);
            return false;
        }
    }
    return true;
}

static void tell_recorder(const struct attachment *work, struct attach_news news)
{
    send(work->recorder.control_fd, &news, sizeof news, MSG_NOSIGNAL);
}

static void tell_outcomes(struct attachment *work, const traced_vec *all)
{
    VEC_EACH (traced, *all) {
        const struct job_process *process = &traced->process;
        map_put(&work->sightings, key_of(process), DEALT_WITH);
        struct attach_news news = {
            .kind = NEWS_RANK, .pid = process->pid, .rank = process->rank, .ranks = process->ranks};
        if (!traced->error) {
            VEC_PUSH(work->attached, *process);
        } else if (job_process_is_alive(process)) {
            news.kind = NEWS_FAILURE;
            snprintf(news.message, sizeof news.message, "%s", traced->error->message);
            if (work->failures++ < MOST_FAILURES_SHOWN)
                log_message("%s", traced->error->message);
        }
        tell_recorder(work, news);
    }
}

// Agents follow their own children. This finds those of launchers, and those that were started just
// before their parent had the agent. One that is seen for the first time may be about to exec.
static void attach_to_newcomers(struct attachment *work)
{
    uint64_t start_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    SCOPED(job_process_vec_free) job_process_vec processes = job_processes(work->job);
    uint64_t cost_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    SCOPED(map_free) struct map earlier = work->sightings;
    work->sightings = (struct map){0};
    SCOPED(traced_vec_free) traced_vec all = {0};
    VEC_EACH (process, processes) {
        uint64_t sighting = map_get(&earlier, key_of(process));
        map_put(&work->sightings, key_of(process), sighting == NEVER_SEEN ? SEEN_ONCE : DEALT_WITH);
        if (sighting == SEEN_ONCE &&
            !recorder_has_followed(&work->recorder.recording.endpoint, process->pid))
            VEC_PUSH(all,
                     {.process = *process, .error = attach_check(process->pid, work->agent_path)});
    }
    tracers_run(&all, load_agent, work, work->signal_fd);
    tell_outcomes(work, &all);
    work->scan_due_ns = now_ns() + MAX(LEAST_SCAN_PERIOD_NS, SCAN_PERIOD_IN_COSTS * cost_ns);
}

// False if a signal comes first, or the job or the recorder finishes.
static bool wait_until(struct attachment *work, uint64_t start_ns, uint64_t elapsed_ns)
{
    for (;;) {
        uint64_t left_ns = excess(elapsed_ns, now_ns() - start_ns);
        struct timespec timeout = timespec_from_ns(MIN(left_ns, ALIVE_POLL_NS));
        struct pollfd polled[] = {{.fd = work->signal_fd, .events = POLLIN},
                                  {.fd = work->recorder.control_fd, .events = POLLIN}};
        if (ppoll(polled, COUNT_OF(polled), &timeout, NULL) != 0 || !job_is_alive(work->job))
            return false;
        if (left_ns <= ALIVE_POLL_NS)
            return true;
        if (now_ns() >= work->scan_due_ns)
            attach_to_newcomers(work);
    }
}

static void wait_to_detach(struct attachment *work)
{
    const struct settings *settings = work->launch->settings;
    uint64_t start_ns = now_ns(), end_ns = windows_end_ns(settings);
    if (!settings->python && !settings->heap)
        start_python_in_all(work);
    for (uint64_t window_ns = settings->delay;
         (settings->python || settings->heap) && window_ns < end_ns;
         window_ns = settings->duration ? window_ns + settings->duration + settings->delay
                                        : end_ns) {
        if (!wait_until(work, start_ns, window_ns))
            return;
        if (!start_python_in_all(work))
            break;
    }
    wait_until(work, start_ns, end_ns);
}

// The first one's error, if all have one.
static struct error *fail_if_all_have(traced_vec *all)
{
    VEC_EACH (traced, *all)
        if (!traced->error)
            return NULL;
    return EXCHANGE(all->items->error, NULL);
}

static struct error *check_all(const struct attachment *work, traced_vec *all)
{
    SCOPED(job_process_vec_free) job_process_vec processes = job_processes(work->job);
    VEC_EACH (process, processes)
        VEC_PUSH(*all,
                 {.process = *process, .error = attach_check(process->pid, work->agent_path)});
    if (all->count)
        return fail_if_all_have(all);
    return work->job->roots.count
               ? error_new("process %d runs no program on this node", work->job->roots.items->pid)
               : error_new("no process of the job runs here");
}

static struct error *start_recorder(struct attachment *work, const traced_vec *all,
                                    const char *command)
{
    struct recording *recording = &work->recorder.recording;
    SCOPED_MEMORY char *program = text_copy_part(command, strcspn(command, " "));
    size_t ranks = 0;
    VEC_EACH (traced, *all)
        ranks += traced->process.ranks > 0;
    *recording = (struct recording){.mode = RECORD_ATTACHED,
                                    .command = command,
                                    .root_pid = all->items->process.pid,
                                    .is_launched_rank = work->nodes,
                                    .starts_paused = work->nodes || ranks > 1};
    work->recorder.rank_info = work->nodes ? &work->nodes->rank_info : NULL;
    TRY(recorder_process_prepare(&work->recorder, work->launch, program));
    struct error *error = recorder_process_start(&work->recorder);
    if (error)
        recorder_process_cancel(&work->recorder);
    return error;
}

static void log_attached(const struct attachment *work)
{
    struct utsname system;
    uname(&system);
    SCOPED_MEMORY char *which = work->attached.count == 1
                                    ? text_format("%d", work->attached.items->pid)
                                    : text_format("%zu processes", work->attached.count);
    if (work->failures > MOST_FAILURES_SHOWN)
        log_message("%zu more processes are not recorded", work->failures - MOST_FAILURES_SHOWN);
    if (!work->launch->settings->quiet)
        log_message("attached to %s%s%s; Ctrl-C detaches", which, work->nodes ? " on " : "",
                    work->nodes ? system.nodename : "");
}

static struct error *record(struct attachment *work)
{
    SCOPED(traced_vec_free) traced_vec all = {0};
    TRY(check_all(work, &all));
    SCOPED_MEMORY char *command = proc_command(all.items->process.pid);
    TRY(start_recorder(work, &all, command));
    tracers_run(&all, load_agent, work, work->signal_fd);
    struct error *error = fail_if_all_have(&all);
    if (error) {
        recorder_process_cancel(&work->recorder);
        return error;
    }
    tell_outcomes(work, &all);
    if (work->nodes) {
        nodes_mark_ready(work->nodes);
        nodes_await_ready(work->nodes, work->signal_fd);
    }
    tell_recorder(work, (struct attach_news){.kind = NEWS_COMPLETE});
    log_attached(work);
    if (work->launch->results.on_attached)
        work->launch->results.on_attached(work->launch->results.context);
    wait_to_detach(work);
    recorder_process_finish(&work->recorder);
    return NULL;
}

// A node that cannot record must not fail: the launcher would kill the others.
static struct error *record_as_one_node(struct attachment *work, const struct rank_info *rank_info)
{
    const struct launch *launch = work->launch;
    SCOPED(nodes_free) struct nodes nodes = {.rank_info = *rank_info};
    TRY(nodes_join(&nodes, launch->settings));
    struct launch without_results = *launch;
    without_results.defers_results = true;
    work->launch = &without_results;
    work->nodes = &nodes;
    struct error *error = nodes.election_fd >= 0 ? record(work) : NULL;
    work->launch = launch;
    work->nodes = NULL;
    struct utsname system;
    uname(&system);
    if (error)
        log_message("%s: %s", system.nodename, error->message);
    if (error || nodes.election_fd < 0) {
        nodes_mark_ready(&nodes);
        nodes_await_ready(&nodes, work->signal_fd);
    }
    error_free(error);
    return nodes_finish(&nodes, launch, work->signal_fd);
}

static int take_ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        sigaddset(&signals, ending[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static void attachment_free(struct attachment *work)
{
    recorder_process_free(&work->recorder);
    close_fd_at(&work->signal_fd);
    VEC_FREE(work->attached);
    map_free(&work->sightings);
    free(work->agent_path);
}

static struct error *attach(const struct launch *launch, const struct job *job,
                            const struct rank_info *rank_info)
{
    SCOPED(attachment_free)
    struct attachment work = {.launch = launch,
                              .job = job,
                              .signal_fd = take_ending_signals(),
                              .recorder = {.control_fd = -1}};
    if (work.signal_fd < 0)
        return error_errno("cannot wait for signals");
    TRY(agent_locate(&work.agent_path));
    TRY(launch_check_settings(launch->settings, false));
    return rank_info ? record_as_one_node(&work, rank_info) : record(&work);
}

struct error *launch_attach_job(const struct launch *launch, const struct job *job)
{
    struct rank_info rank_info;
    return attach(launch, job, rank_info_find(&rank_info) ? &rank_info : NULL);
}

struct error *launch_attach(const struct launch *launch, int pid)
{
    SCOPED(job_free) struct job job = {0};
    TRY(job_add_pid(&job, pid));
    return attach(launch, &job, NULL);
}

struct error *launch_parse_pid(const char *text, int *pid)
{
    char *end;
    long number = strtol(text, &end, 10);
    *pid = (int)number;
    return number <= 0 || number > INT32_MAX || *end ? error_usage("'%s' is not a process id", text)
                                                     : NULL;
}

struct error *launch_check_attach(int pid)
{
    SCOPED_MEMORY char *agent_path = NULL;
    TRY(agent_locate(&agent_path));
    return attach_check(pid, agent_path);
}
