// A signal for the whole process group, or for each process of a job, reaches the program by itself
// and must not come twice. Nothing in the signal says so; an idle process beside the program does.
#pragma once
#include "launch/process/signals.h"

// Signals of one number and sender that the monitor got, and kymo has not matched with its own yet.
struct seen_signal {
    int number, sender;
    uint64_t count, ns;
};

struct monitor {
    int pid;
    int fd; // readable when it has got a signal; -1 if it is gone
    // Of a fixed size, so that relaying cannot run out of memory. The oldest makes room.
    struct seen_signal seen_signals[128];
};

enum monitor_request {
    MONITOR_TELL_SIGNALS,
    // These two are for the guard.
    MONITOR_WATCH_STOP,
    MONITOR_END,
    // These two are never sent.
    MONITOR_NOT_ASKED,
    MONITOR_ORPHANED,
};

// In the monitor's process, with all signals blocked. It ends with kymo.
_Noreturn void monitor_run(int fd);
// The parts of monitor_run, which the guard shares. This one keeps no descriptor but `fd`, and
// gives a signalfd.
int monitor_begin(const char *name, int fd);
// Waits for a signal or a request, and tells kymo of the signals.
enum monitor_request monitor_serve(int fd, int signal_fd, int timeout_ms);

void monitor_request(const struct monitor *monitor, enum monitor_request request);
// Learns of all signals that the monitor has got until now.
void monitor_ask(struct monitor *monitor);
// Whether the monitor has got this signal too. Each seen signal counts once.
bool monitor_claim(struct monitor *monitor, const siginfo_t *info);
bool monitor_has_seen_signals(const struct monitor *monitor);
// Drops the seen signals that kymo would have got by now if they were for it too.
void monitor_forget_old(struct monitor *monitor);

// Returns when every signal that is being sent to a group has reached all of it.
void await_group_signals(void);
