#include "launch/process/signal_monitor.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"
#include "launch/process/descriptors.h"

// How long after the monitor kymo may get a signal that is sent to one process after another.
#define SEEN_SIGNAL_LIFE_NS (200 * NS_PER_MS)

// The number 0 ends the answer to MONITOR_TELL_SIGNALS.
struct report {
    int number, sender;
};

// Only the name changes, so a `pkill -f` that matches the command's arguments hits this process
// too.
static void rename_self(const char *name)
{
    size_t room = strlen(program_invocation_name);
    memset(program_invocation_name, 0, room);
    memcpy(program_invocation_name, name, strnlen(name, room));
    SYS(prctl, PR_SET_NAME, name);
}

int monitor_begin(const char *name, int fd)
{
    // Under kymo's name, the monitor would take `pkill kymo` for a signal that the command has had
    // too.
    rename_self(name);
    close_other_descriptors(&fd, 1);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        close(standard);
    return signals_open();
}

enum monitor_request monitor_serve(int fd, int signal_fd, int timeout_ms)
{
    struct pollfd polled[] = {{.fd = fd, .events = POLLIN}, {.fd = signal_fd, .events = POLLIN}};
    poll(polled, COUNT_OF(polled), signal_fd < 0 && timeout_ms < 0 ? SIGNAL_POLL_MS : timeout_ms);
    uint8_t request = MONITOR_NOT_ASKED;
    if (polled[0].revents && recv(fd, &request, 1, 0) != 1)
        return MONITOR_ORPHANED;
    for (siginfo_t info; request != MONITOR_END && signals_take(ALL_SIGNALS, &info);)
        send(fd, &(struct report){.number = info.si_signo, .sender = info.si_pid},
             sizeof(struct report), MSG_NOSIGNAL);
    if (request == MONITOR_TELL_SIGNALS)
        send(fd, &(struct report){0}, sizeof(struct report), MSG_NOSIGNAL);
    return request;
}

void monitor_run(int fd)
{
    // Users know it by this name from ps and the manual.
    int signal_fd = monitor_begin("signal-witness", fd);
    while (monitor_serve(fd, signal_fd, -1) != MONITOR_ORPHANED) {
    }
    // If kymo was killed with its group, the guard must see this process killed too.
    await_group_signals();
    _exit(0);
}

static struct seen_signal *find_seen(struct monitor *monitor, int number, int sender)
{
    for (size_t i = 0; i < COUNT_OF(monitor->seen_signals); i++) {
        struct seen_signal *seen = &monitor->seen_signals[i];
        if (seen->count && seen->number == number && seen->sender == sender)
            return seen;
    }
    return NULL;
}

static void add_seen(struct monitor *monitor, struct report report)
{
    struct seen_signal *seen = find_seen(monitor, report.number, report.sender);
    if (!seen) {
        seen = monitor->seen_signals;
        for (size_t i = 1; i < COUNT_OF(monitor->seen_signals) && seen->count; i++)
            if (!monitor->seen_signals[i].count || monitor->seen_signals[i].ns < seen->ns)
                seen = &monitor->seen_signals[i];
        *seen = (struct seen_signal){.number = report.number, .sender = report.sender};
    }
    seen->count++;
    seen->ns = now_ns();
}

void monitor_request(const struct monitor *monitor, enum monitor_request request)
{
    send(monitor->fd, &(uint8_t){(uint8_t)request}, 1, MSG_NOSIGNAL);
}

void monitor_ask(struct monitor *monitor)
{
    await_group_signals();
    monitor_request(monitor, MONITOR_TELL_SIGNALS);
    while (monitor->fd >= 0) {
        struct report report;
        if (recv(monitor->fd, &report, sizeof report, 0) != sizeof report)
            close(EXCHANGE(monitor->fd, -1));
        else if (report.number)
            add_seen(monitor, report);
        else
            break;
    }
}

bool monitor_claim(struct monitor *monitor, const siginfo_t *info)
{
    struct seen_signal *seen = find_seen(monitor, info->si_signo, info->si_pid);
    // What the monitor got as several, kymo may have got as one.
    if (seen)
        seen->count = signal_queues(info->si_signo) ? seen->count - 1 : 0;
    return seen;
}

void monitor_forget_old(struct monitor *monitor)
{
    uint64_t ns = now_ns();
    for (size_t i = 0; i < COUNT_OF(monitor->seen_signals); i++)
        if (monitor->seen_signals[i].ns + SEEN_SIGNAL_LIFE_NS < ns)
            monitor->seen_signals[i].count = 0;
}

bool monitor_has_seen_signals(const struct monitor *monitor)
{
    for (size_t i = 0; i < COUNT_OF(monitor->seen_signals); i++)
        if (monitor->seen_signals[i].count)
            return true;
    return false;
}

// The kernel signals a group one process at a time, under a lock that setpgid waits for even if
// there is no such process.
void await_group_signals(void)
{
    SYS(setpgid, INT_MAX, 0);
}
