#include "launch/process/child.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/log.h"

// An exit status that neither an error nor a sanitizer gives.
#define WORK_GAVE_FALSE 3

static void restore_signals(const struct child *child)
{
    sigaction(SIGCHLD, &child->original_on_child, NULL);
    signals_set_mask(child->original_mask);
}

typedef VEC(siginfo_t) siginfo_vec;

// Signals that are blocked and pending outlast an exec, but do not pass to a child.
static siginfo_vec take_inherited_signals(const struct child *child)
{
    siginfo_vec pending = {0};
    for (siginfo_t info; child->original_mask && signals_take(child->original_mask, &info);)
        VEC_PUSH(pending, info);
    return pending;
}

// With these, systemd names the process that its sockets and its watchdog are for.
static char **correct_pid_variables(char *const *env, int kymo_pid)
{
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID"};
    text_vec corrected = {0};
    for (; *env; env++) {
        VEC_PUSH(corrected, *env);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const char *rest = text_after(*env, names[i]);
            if (rest && *rest == '=' && strtol(rest + 1, NULL, 10) == kymo_pid)
                VEC_LAST(corrected) = text_format("%s=%d", names[i], getpid());
        }
    }
    VEC_PUSH(corrected, NULL);
    return corrected.items;
}

struct error *child_start(struct child *child, const char *path, char *const *arguments,
                          char *const *env)
{
    *child = (struct child){.original_mask = signals_set_mask(ALL_SIGNALS)};
    siginfo_vec pending = take_inherited_signals(child);
    SCOPED_MEMORY UNUSED siginfo_t *pending_memory = pending.items;
    terminal_inspect(&child->relay.terminal);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->original_on_child);
    int ends[2], failure = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (child->pid = fork()) < 0)
        return error_errno("cannot start %s", path);
    if (!child->pid) {
        SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
        // A signal that the monitor had missed would reach the command twice.
        close(ends[0]);
        if (recv(ends[1], &failure, 1, 0) != 1)
            _exit(STATUS_FAILED);
        restore_signals(child);
        VEC_EACH (info, pending)
            signals_send(getpid(), info);
        execvpe(path, arguments, correct_pid_variables(env, getppid()));
        _exit(write(ends[1], &errno, sizeof errno) > 0 ? STATUS_CANNOT_RUN : STATUS_FAILED);
    }
    close(ends[1]);
    child->relay.program_pid = child->pid;
    guard_start(&child->relay.watchers, child->pid);
    terminal_begin(&child->relay.terminal, child->pid);
    send(ends[0], "", 1, MSG_NOSIGNAL);
    bool failed = read(ends[0], &failure, sizeof failure) > 0;
    close(ends[0]);
    if (!failed)
        return NULL;
    terminal_take_back(&child->relay.terminal);
    guard_stop(&child->relay.watchers);
    waitpid(child->pid, NULL, 0);
    if (failure == ENOENT)
        return error_with_status(STATUS_NOT_FOUND,
                                 "cannot run %s: its interpreter or loader is missing", path);
    return error_with_status(STATUS_CANNOT_RUN, "cannot run %s: %s", path, strerror(failure));
}

struct error *child_exec_unrecorded(const char *path, char *const *arguments, const char *subject,
                                    struct error *cause)
{
    log_message("%s runs, but is not recorded: %s", subject, cause->message);
    error_free(cause);
    execvp(path, arguments);
    return error_with_status(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                             "cannot run %s: %s", path, strerror(errno));
}

void child_wait(struct child *child, const struct launch *launch)
{
    launch_release_descriptors(launch);
    child->wait_status = relay_until_exit(&child->relay);
    guard_stop(&child->relay.watchers);
    // Signals that came together with the command's end were meant for the command.
    await_group_signals();
    for (siginfo_t info; signals_take(ALL_SIGNALS, &info);) {
    }
}

// The pipe's reader may wait for kymo's exit before it reads what the command has left there.
static void make_room_in_pipe(int fd)
{
    int size = fcntl(fd, F_GETPIPE_SZ), unread = 0;
    if (size > 0 && ioctl(fd, FIONREAD, &unread) == 0 && unread)
        fcntl(fd, F_SETPIPE_SZ, size + unread);
}

// The signals that ask a process to end, but for any that `nohup` or the like has switched off.
static uint64_t interrupting_signals(const struct child *child)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    uint64_t set = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            set |= signal_bit(numbers[i]);
    }
    return set & ~child->original_mask;
}

bool child_run_after(const struct child *child, const char *folder, bool (*work)(void *context),
                     void *context)
{
    make_room_in_pipe(STDERR_FILENO);
    signals_set_mask(~signal_bit(SIGTSTP));
    fflush(stdout);
    int pid = fork(), status = 0;
    if (!pid) {
        SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        exit(work(context) ? 0 : WORK_GAVE_FALSE);
    }
    const char *cause = pid < 0 ? strerror(errno) : NULL;
    uint64_t awaited = interrupting_signals(child) | signal_bit(SIGCHLD);
    while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
        long number = SYS(rt_sigtimedwait, &awaited, NULL, NULL, sizeof awaited);
        if (number > 0 && number != SIGCHLD) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            // It stays pending, and so ends a series of runs. No message: that may be what blocks.
            kill(getpid(), (int)number);
            return false;
        }
    }
    if (WIFSIGNALED(status))
        cause = strsignal(WTERMSIG(status));
    if (cause || (status && WEXITSTATUS(status) != WORK_GAVE_FALSE))
        log_message("the summary and exports failed%s%s%s; the capture is kept: kymo report %s",
                    cause ? " (" : "", cause ? cause : "", cause ? ")" : "", folder);
    return pid > 0 && !status;
}

void child_copy_status(const struct child *child, struct launch *launch)
{
    if (WIFSIGNALED(child->wait_status)) {
        int number = WTERMSIG(child->wait_status);
        // A core of ours could replace the command's.
        SYS(prctl, PR_SET_DUMPABLE, 0);
        signal(number, SIG_DFL);
        kill(getpid(), number);
        signals_set_mask(~signal_bit(number));
        // The first process of a namespace cannot be killed from inside.
        launch->status = 128 + number;
        return;
    }
    launch->status = WEXITSTATUS(child->wait_status);
    if (!launch->status && launch->runs_again) {
        for (siginfo_t info; signals_take(~interrupting_signals(child), &info);) {
        }
        restore_signals(child);
    }
}
