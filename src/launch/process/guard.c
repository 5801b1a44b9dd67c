#include "launch/process/guard.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/process/procfs.h"

// Only a parent is told that a process has continued, so the guard has to look.
#define STOP_POLL_MS 50

struct guard {
    int kymo_pid, monitor_pid, program_pid;
    bool kymo_leads_group; // then so would the program, and a group of its own is the same group
    uint64_t program_birth;
    struct buffer scratch;
};

static bool has_stop_pending(struct guard *guard)
{
    const char *text = file_text(&guard->scratch, "/proc/%d/status", guard->program_pid),
               *field = text ? strstr(text, "\nShdPnd:") : NULL;
    return field && strtoull(strchr(field, ':') + 1, NULL, 16) & signal_bit(SIGSTOP);
}

static bool has_left_stop(struct guard *guard)
{
    struct proc_stat stat;
    return !has_stop_pending(guard) &&
           proc_read_stat(&guard->scratch, guard->program_pid, 0, &stat) &&
           (proc_has_ended(&stat) || !strchr("TtZ", stat.state));
}

// Leaves a dead monitor unreaped, so that its pid stays safe to signal.
static bool follow_group_stop(const struct guard *guard, bool was_stopped)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)guard->monitor_pid, &info, WSTOPPED | WCONTINUED | WNOHANG) < 0)
        return false;
    if (info.si_code == CLD_STOPPED && guard->kymo_leads_group)
        kill(-guard->program_pid, SIGSTOP);
    return info.si_pid ? info.si_code == CLD_STOPPED : was_stopped;
}

static void kill_program(struct guard *guard)
{
    // The monitor exits by itself, unless the signal was for the group.
    int status = 0;
    kill(guard->monitor_pid, SIGCONT);
    waitpid(guard->monitor_pid, &status, 0);
    if (WIFSIGNALED(status) && guard->kymo_leads_group)
        kill(-guard->program_pid, SIGKILL);
    // The program's parent-death signal is gone if it has changed its user.
    struct proc_stat stat;
    if (proc_read_stat(&guard->scratch, guard->program_pid, 0, &stat) &&
        stat.birth == guard->program_birth)
        kill(guard->program_pid, SIGKILL);
}

static void run_guard(struct guard *guard, int fd)
{
    int signal_fd = monitor_begin("signal-guard", fd);
    struct proc_stat stat = {0};
    proc_read_stat(&guard->scratch, guard->program_pid, 0, &stat);
    guard->program_birth = stat.birth;
    for (bool is_kymo_stopped = false, is_group_stopped = false;;) {
        bool is_watching = is_kymo_stopped || is_group_stopped;
        enum monitor_request request =
            monitor_serve(fd, signal_fd, is_watching ? STOP_POLL_MS : -1);
        if (request == MONITOR_ORPHANED) {
            kill_program(guard);
            _exit(0);
        }
        if (request == MONITOR_END) {
            kill(guard->monitor_pid, SIGKILL);
            waitpid(guard->monitor_pid, NULL, 0);
            _exit(0);
        }
        if (request != MONITOR_NOT_ASKED)
            is_kymo_stopped = request == MONITOR_WATCH_STOP;
        is_group_stopped = follow_group_stop(guard, is_group_stopped);
        if (is_watching && (is_kymo_stopped || is_group_stopped) && has_left_stop(guard)) {
            kill(guard->monitor_pid, SIGCONT);
            kill(guard->kymo_pid, SIGCONT);
        }
    }
}

static void start_monitor_and_guard(struct guard *guard, int monitor_fd, int guard_fd)
{
    if ((guard->monitor_pid = fork()) == 0)
        monitor_run(monitor_fd);
    if (guard->monitor_pid < 0)
        _exit(0);
    // Not just a group: a parent in the same session would keep kymo's from counting as orphaned.
    setsid();
    send(guard_fd, &guard->monitor_pid, sizeof guard->monitor_pid, MSG_NOSIGNAL);
    run_guard(guard, guard_fd);
}

void guard_start(struct watchers *watchers, int program_pid)
{
    *watchers = (struct watchers){.monitor.fd = -1, .guard.fd = -1};
    struct guard guard = {.kymo_pid = getpid(),
                          .program_pid = program_pid,
                          .kymo_leads_group = getpgrp() == getpid()};
    int to_monitor[2] = {-1, -1}, to_guard[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, to_monitor) == 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, to_guard) == 0 &&
        (watchers->guard.pid = fork()) == 0) {
        close(to_monitor[0]);
        close(to_guard[0]);
        start_monitor_and_guard(&guard, to_monitor[1], to_guard[1]);
    }
    close_fd_at(&to_monitor[1]);
    close_fd_at(&to_guard[1]);
    watchers->monitor.fd = to_monitor[0];
    watchers->guard.fd = to_guard[0];
    recv(to_guard[0], &watchers->monitor.pid, sizeof watchers->monitor.pid, 0);
}

void guard_stop(struct watchers *watchers)
{
    monitor_request(&watchers->guard, MONITOR_END);
    if (watchers->guard.pid > 0 && kill(watchers->guard.pid, SIGCONT) == 0)
        waitpid(watchers->guard.pid, NULL, 0);
    close_fd_at(&watchers->monitor.fd);
    close_fd_at(&watchers->guard.fd);
}

void guard_watch_stop(const struct watchers *watchers)
{
    monitor_request(&watchers->guard, MONITOR_WATCH_STOP);
}
