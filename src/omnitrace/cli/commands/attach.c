// rocprof-sys-attach. Each process is a session, which a child of this command records.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/units.h"
#include "launch/attach.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/flags.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/cli/record.h"
#include "settings/config_text.h"

#define LONGEST_SECONDS 1e9
#define LONGEST_POLL_MS 60000

// clang-format off
static const struct flag attach_flags[] = {
    HEADING("ATTACH"),
    FLAG("-p --pid", 1, MANY, "the processes, separated by commas"),
    SETS("-o --output", 1, 1, OUTPUT_PATH),
    FLAG("-F --format", 1, MANY, "write only these of rocpd and perfetto"),
    FLAG("-d --detach-after", 1, 1, "detach after so many seconds; without it, Enter, Ctrl-C or the input's end detaches"),
    {0},
};
// clang-format on

struct session {
    int pid;
    pid_t child; // 0 once it has ended
};

struct sessions {
    struct omni_invocation *invocation;
    VEC(struct session) list;
    size_t active;
    int signal_fd;
};

static void sessions_free(struct sessions *sessions)
{
    VEC_FREE(sessions->list);
    close_fd_at(&sessions->signal_fd);
}

// A folder is named by the minute, so a second attach could replace the first one's files.
static void avoid_earlier_files(struct omni_invocation *invocation, int pid)
{
    struct omni_settings *settings = &invocation->settings;
    bool by_time = omni_on(settings, OMNI_TIME_OUTPUT);
    enum omni_key key = by_time ? OMNI_TIME_FORMAT : OMNI_OUTPUT_PREFIX;
    SCOPED_MEMORY char *given = text_copy(omni_text(settings, key));
    for (unsigned number = 2;; number++) {
        SCOPED_MEMORY char *path = path_of_output(
            invocation, &(struct omni_group){.pid = (uint64_t)pid}, "", "capture", "kymo");
        if (access(path, F_OK) < 0)
            return;
        SCOPED_MEMORY char *next =
            by_time ? text_format("%s-%u", given, number) : text_format("%s%u-", given, number);
        omni_set(settings, key, next);
    }
}

static struct error *record(struct omni_invocation *invocation, int pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid), *program = realpath(link, NULL);
    VEC_PUSH(invocation->command, text_copy(program ? program : link));
    avoid_earlier_files(invocation, pid);
    SCOPED(target_free) struct target target;
    target_inspect(&target, link, invocation->settings.product);
    return omni_record_process(invocation, &target, NULL, pid);
}

static _Noreturn void run_session(struct sessions *sessions, int pid, int attached_fd)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &children, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    close(sessions->signal_fd);
    sessions->invocation->attached_fd = attached_fd;
    struct error *error = record(sessions->invocation, pid);
    if (error)
        log_message("%s", error->message);
    fflush(NULL);
    _exit(error ? STATUS_FAILED : 0);
}

// Returns when the session's child has ended, and so has written its files.
static void finish(struct sessions *sessions, struct session *session, int wait_options)
{
    int status;
    if (!session->child || waitpid(session->child, &status, wait_options) <= 0)
        return;
    session->child = 0;
    sessions->active--;
    if (status)
        sessions->invocation->status = STATUS_FAILED;
    else
        omni_log(sessions->invocation, 0, " Detached from process %d", session->pid);
}

static struct error *start(struct sessions *sessions, struct session *session)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    SCOPED_FD int read_fd = ends[0];
    fflush(NULL);
    pid_t child = fork();
    if (!child)
        run_session(sessions, session->pid, ends[1]);
    close(ends[1]);
    if (child < 0)
        return error_errno("cannot attach to process %d", session->pid);
    session->child = child;
    sessions->active++;
    char byte;
    if (read(read_fd, &byte, 1) == 1)
        omni_log(sessions->invocation, 0, " Attached to process %d", session->pid);
    else
        finish(sessions, session, 0);
    return NULL;
}

// NULL stands for all.
static void detach(struct sessions *sessions, const struct session *which)
{
    VEC_EACH (session, sessions->list)
        if (session->child && (!which || session == which))
            kill(session->child, SIGTERM);
    VEC_EACH (session, sessions->list)
        if (!which || session == which)
            finish(sessions, session, 0);
}

static void prompt(const struct sessions *sessions)
{
    if (sessions->active == 1) {
        puts("Press ENTER to detach.");
    } else if (sessions->active) {
        puts("Active sessions:");
        VEC_EACH (session, sessions->list)
            if (session->child)
                printf("  [%td] pid %d\n", session - sessions->list.items + 1, session->pid);
        puts("Type a session's number to detach from it, or a for all.");
    }
    fflush(stdout);
}

static void take_answer(struct sessions *sessions, const char *answer)
{
    char *end;
    size_t index = strtoul(answer, &end, 10) - 1;
    if (text_equal(answer, "a") || (!*answer && sessions->active == 1))
        detach(sessions, NULL);
    else if (!*end && index < sessions->list.count && sessions->list.items[index].child)
        detach(sessions, &sessions->list.items[index]);
    else if (*answer)
        omni_warn(sessions->invocation, "there is no active session '%.20s'", answer);
    prompt(sessions);
}

// False at the input's end. It reads one byte, so that no answer waits unseen in a buffer.
static bool take_input(struct sessions *sessions, struct buffer *line)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        return false;
    if (byte != '\n') {
        buffer_append(line, &byte, 1);
        return true;
    }
    take_answer(sessions, text_trimmed(buffer_text(line)));
    line->count = 0;
    return true;
}

// False for a signal that ends all sessions.
static bool take_signal(struct sessions *sessions)
{
    struct signalfd_siginfo signal;
    if (read(sessions->signal_fd, &signal, sizeof signal) != sizeof signal ||
        signal.ssi_signo != SIGCHLD)
        return false;
    VEC_EACH (session, sessions->list)
        finish(sessions, session, WNOHANG);
    return true;
}

// With a time below 0, it asks the user.
static void wait_to_detach(struct sessions *sessions, double seconds)
{
    SCOPED_BUFFER(line);
    uint64_t end_ns = seconds < 0 ? UINT64_MAX : now_ns() + (uint64_t)(seconds * 1e9);
    if (seconds < 0)
        prompt(sessions);
    while (sessions->active && now_ns() < end_ns) {
        struct pollfd polled[] = {{.fd = sessions->signal_fd, .events = POLLIN},
                                  {.fd = seconds < 0 ? STDIN_FILENO : -1, .events = POLLIN}};
        poll(polled, COUNT_OF(polled),
             (int)MIN(excess(end_ns, now_ns()) / NS_PER_MS + 1, LONGEST_POLL_MS));
        if ((polled[0].revents && !take_signal(sessions)) ||
            (polled[1].revents && !take_input(sessions, &line)))
            return;
    }
}

static struct error *list_processes(struct sessions *sessions, const struct flags *flags)
{
    if (!flag_values(flags, "--pid"))
        return error_usage("name the process: %s-attach -p PID",
                           sessions->invocation->settings.product->name);
    SCOPED_MEMORY char *list = words_joined(flag_values(flags, "--pid"), ",");
    SCOPED(text_vec_free) text_vec words = omni_split(list, ", \n");
    VEC_EACH (word, words) {
        int pid;
        TRY(error_wrap(launch_parse_pid(*word, &pid), "--pid"));
        bool is_known = false;
        VEC_EACH (session, sessions->list)
            is_known |= session->pid == pid;
        if (!is_known)
            VEC_PUSH(sessions->list, {.pid = pid});
    }
    return sessions->list.count ? NULL : error_usage("--pid needs a value");
}

static struct error *load_settings(struct sessions *sessions, const struct flags *flags)
{
    struct omni_settings *settings = &sessions->invocation->settings;
    TRY(flag_check(flags, "--format", "rocpd perfetto"));
    if (flag_values(flags, "--format")) {
        omni_set_truth(settings, OMNI_USE_ROCPD, flag_lists(flags, "--format", "rocpd"));
        omni_set_truth(settings, OMNI_TRACE, flag_lists(flags, "--format", "perfetto"));
    }
    omni_set_truth(settings, OMNI_NEWEST_DEFAULTS, true);
    sessions->invocation->usual_folder = "rocprof-sys-output";
    TRY(config_load(sessions->invocation, ""));
    if (sessions->list.count > 1)
        omni_set_truth(settings, OMNI_USE_PID, true);
    // The program is past the start that a delay is meant to skip.
    omni_set_default(settings, OMNI_MODE, "sampling");
    omni_set_default(settings, OMNI_SAMPLING_DELAY, "0");
    return NULL;
}

struct error *omni_command_attach(struct omni_invocation *invocation)
{
    SCOPED(flags_free) struct flags flags = {.known = {.tables = {attach_flags}}};
    TRY(flags_parse(&flags, invocation));
    if (flags.is_done)
        return NULL;
    if (flags.operands.count || invocation->command.count)
        return error_usage("a process is named by -p PID, and no command is run");
    const char *after = flag_value(&flags, "--detach-after", 0);
    char *end = "";
    double seconds = after ? strtod(after, &end) : -1;
    if (after && (*end || end == after || !(seconds >= 0 && seconds <= LONGEST_SECONDS)))
        return error_usage("--detach-after: '%.60s' is not a number of seconds", after);
    SCOPED(sessions_free) struct sessions sessions = {.invocation = invocation, .signal_fd = -1};
    TRY(list_processes(&sessions, &flags));
    TRY(load_settings(&sessions, &flags));

    static const int awaited[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((sessions.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC)) < 0)
        return error_errno("cannot wait for signals");
    struct error *error = NULL;
    VEC_EACH (session, sessions.list)
        error = error ? error : start(&sessions, session);
    if (!error)
        wait_to_detach(&sessions, seconds);
    detach(&sessions, NULL);
    return error;
}
