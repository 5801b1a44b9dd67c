// A process outside kymo's session, which does what kymo cannot while it is stopped or dead. It
// continues kymo when the program continues, and kills the program when kymo is killed.
//
// As the monitor's parent it hears of SIGSTOP and SIGKILL for kymo's group, and passes them on to a
// group that the program leads. It is a monitor too, of signals for each process of a job.
#pragma once
#include "launch/process/signal_monitor.h"

struct watchers {
    struct monitor monitor, guard;
};

// Starts both. All signals must be blocked.
void guard_start(struct watchers *watchers, int program_pid);
void guard_stop(struct watchers *watchers);
// Until the guard's next monitor_ask, it sends SIGCONT to kymo whenever the program is not stopped.
void guard_watch_stop(const struct watchers *watchers);
