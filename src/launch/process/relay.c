#include "launch/process/relay.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/process/procfs.h"
#include "recorder/recorder.h"

// How long after kymo the monitor may get a signal that is sent to one process after another.
#define MONITOR_TIMEOUT_US 10000
// How often seen signals are aged and the terminal is looked at: too short for a typist to notice.
#define IDLE_POLL_MS SIGNAL_POLL_MS

struct arrival {
    siginfo_t info;
    bool is_seen;
    bool is_for_each_process; // known only if the program leads a group
};

// Signals that are pending together share one wait for the monitor.
struct batch {
    struct arrival items[256];
    size_t count;
};

// Signals about our own children and writes, and the guard's SIGCONT.
static bool is_our_own(const siginfo_t *info, const struct monitor *guard)
{
    if (info->si_code == SI_USER)
        return info->si_pid == getpid() || (guard->pid > 0 && info->si_pid == guard->pid);
    return info->si_signo == SIGCHLD && info->si_code > 0;
}

static void take_pending(struct batch *batch, const struct watchers *watchers)
{
    for (siginfo_t info;
         batch->count < COUNT_OF(batch->items) && signals_take(ALL_SIGNALS, &info);) {
        if (is_our_own(&info, &watchers->guard))
            continue;
        batch->items[batch->count++] = (struct arrival){.info = info};
        // SIGSTOP may have stopped the whole group or job, and this may be for kymo alone.
        if (info.si_signo == SIGCONT && watchers->monitor.pid > 0) {
            await_group_signals();
            if (watchers->monitor.fd >= 0)
                kill(watchers->monitor.pid, SIGCONT);
            kill(watchers->guard.pid, SIGCONT);
        }
    }
}

// The monitor may have got as one what kymo gets as two. The second then counts as the group's,
// since the kernel too merges signals, but never repeats one.
static void mark_group_signals(struct batch *batch, struct watchers *watchers)
{
    struct monitor *monitor = &watchers->monitor;
    uint64_t merging = 0;
    for (size_t next = 0; next < batch->count;) {
        monitor_ask(monitor);
        uint64_t seen = 0;
        for (; next < batch->count; next++) {
            struct arrival *arrival = &batch->items[next];
            int number = arrival->info.si_signo;
            if (monitor_claim(monitor, &arrival->info) && (arrival->is_seen = true) &&
                !signal_queues(number))
                seen |= signal_bit(number);
            arrival->is_seen |= ((merging | seen) & signal_bit(number)) != 0;
        }
        if ((merging = seen)) {
            await_group_signals();
            take_pending(batch, watchers);
        }
    }
}

static void mark_signals_for_each_process(struct batch *batch, struct monitor *monitor)
{
    bool has_waited = false;
    for (struct arrival *arrival = batch->items; arrival < batch->items + batch->count; arrival++) {
        if (arrival->is_seen)
            continue;
        if (!EXCHANGE(has_waited, true)) {
            usleep(MONITOR_TIMEOUT_US);
            monitor_ask(monitor);
        }
        arrival->is_seen = monitor_claim(monitor, &arrival->info);
    }
}

// A program that leads a group gets none of the signals for kymo's, but those for each process.
// The guard's answer also means that any SIGSTOP from it has been sent, ahead of our SIGCONT.
static void mark_signals_beyond_group(struct batch *batch, struct monitor *guard)
{
    usleep(MONITOR_TIMEOUT_US);
    monitor_ask(guard);
    for (struct arrival *arrival = batch->items; arrival < batch->items + batch->count; arrival++)
        arrival->is_for_each_process =
            monitor_claim(guard, &arrival->info) && arrival->info.si_signo != SIGCONT;
}

static bool is_from_program_or_descendant(const struct relay *relay, int sender)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    int pid = sender;
    while (pid > 0 && pid != relay->program_pid && proc_read_stat(&scratch, pid, 0, &stat))
        pid = stat.parent;
    // A sender such as /bin/kill is gone by now.
    return pid == relay->program_pid ||
           (pid > 0 && relay->recorder && recorder_has_followed(relay->recorder, pid));
}

static void pass_to_group(struct relay *relay, const siginfo_t *info)
{
    int number = info->si_signo;
    // Another command of the pipeline wants the terminal.
    if ((number == SIGTTIN || number == SIGTTOU) && info->si_code == SI_KERNEL &&
        terminal_take_back(&relay->terminal)) {
        kill(0, SIGCONT);
        return;
    }
    if (number == SIGCONT && (relay->terminal.is_lent || !relay->terminal.is_shared))
        terminal_lend(&relay->terminal);
    kill(-relay->program_pid, number);
}

static void pass_on(struct relay *relay, const struct arrival *arrival)
{
    const siginfo_t *info = &arrival->info;
    bool is_from_process = info->si_code <= 0;
    bool asks_to_end = info->si_signo == SIGTERM || info->si_signo == SIGINT;
    relay->was_told_to_end |= asks_to_end;
    if (asks_to_end && relay->recorder)
        recorder_tell_cancel(relay->recorder);
    if (arrival->is_for_each_process)
        return;
    if (!arrival->is_seen) {
        // A program that signals its parent, as an X server does when it is ready, means ours.
        int pid = is_from_process && is_from_program_or_descendant(relay, info->si_pid)
                      ? getppid()
                      : relay->program_pid;
        if (pid)
            signals_send(pid, info);
    } else if (terminal_program_leads_group(&relay->terminal)) {
        pass_to_group(relay, info);
    } else if (is_from_process && getpgid(relay->program_pid) != getpgrp()) {
        signals_send(relay->program_pid, info);
    }
}

// False if none was pending.
static bool relay_pending(struct relay *relay)
{
    struct batch batch;
    batch.count = 0;
    take_pending(&batch, &relay->watchers);
    mark_group_signals(&batch, &relay->watchers);
    mark_signals_for_each_process(&batch, &relay->watchers.monitor);
    if (batch.count && terminal_program_leads_group(&relay->terminal))
        mark_signals_beyond_group(&batch, &relay->watchers.guard);
    for (size_t i = 0; i < batch.count; i++)
        pass_on(relay, &batch.items[i]);
    return batch.count;
}

static void stop_by(struct relay *relay, int number)
{
    struct sigaction before = {0};
    guard_watch_stop(&relay->watchers);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    // Ctrl-Z has not reached the rest of the pipeline, which the shell waits for too.
    kill(number == SIGTSTP && terminal_is_with_program(&relay->terminal) ? 0 : getpid(), number);
    signals_set_mask(~signal_bit(number));
    signals_set_mask(ALL_SIGNALS);
    sigaction(number, &before, NULL);
    // Asking ends the watch. A SIGCONT goes first, in case the guard is stopped too.
    relay_pending(relay);
    monitor_ask(&relay->watchers.guard);
}

// Whether the program has stopped only since it is not in kymo's group.
static bool undo_stop(struct relay *relay, int number)
{
    // The group of a session's leader is orphaned, and so ignores SIGTSTP.
    if (number == SIGTSTP)
        return getsid(0) == getpid() && terminal_program_leads_group(&relay->terminal);
    return (number == SIGTTIN || number == SIGTTOU) &&
           (terminal_lend(&relay->terminal) || terminal_is_with_program(&relay->terminal));
}

static void await_signal(struct relay *relay, int signal_fd)
{
    struct monitor *monitor = &relay->watchers.monitor, *guard = &relay->watchers.guard;
    monitor_forget_old(monitor);
    monitor_forget_old(guard);
    struct pollfd polled[] = {{.fd = signal_fd, .events = POLLIN},
                              {.fd = monitor->fd, .events = POLLIN},
                              {.fd = guard->fd, .events = POLLIN}};
    bool is_timed = signal_fd < 0 || relay->terminal.is_polled ||
                    monitor_has_seen_signals(monitor) || monitor_has_seen_signals(guard);
    if (poll(polled, COUNT_OF(polled), is_timed ? IDLE_POLL_MS : -1) == 0 &&
        relay->terminal.is_polled)
        terminal_lend_if_due(&relay->terminal);
    if (polled[1].revents && !polled[0].revents)
        monitor_ask(monitor);
    if (polled[2].revents && !polled[0].revents)
        monitor_ask(guard);
}

int relay_until_exit(struct relay *relay)
{
    SCOPED_FD int signal_fd = signals_open();
    id_t pid = (id_t)relay->program_pid;
    for (;;) {
        bool is_idle = !relay_pending(relay);
        siginfo_t end = {0}, stop = {0};
        if (waitid(P_PID, pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid)
            break;
        if (waitid(P_PID, pid, &stop, WSTOPPED | WNOHANG) < 0)
            continue;
        if (stop.si_pid && undo_stop(relay, stop.si_status))
            kill(-relay->program_pid, SIGCONT);
        else if (stop.si_pid)
            stop_by(relay, stop.si_status);
        else if (is_idle)
            await_signal(relay, signal_fd);
    }
    // Its last signals to its parent. Until it is reaped, no other process can get its pid.
    relay_pending(relay);
    terminal_take_back(&relay->terminal);
    int status = 0;
    waitpid(relay->program_pid, &status, 0);
    return status;
}
