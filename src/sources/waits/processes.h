// Who starts a thread or a process, and who ends the waits for a process.
#pragma once
#include "sources/waits/wait.h"

// The exit of that process, whose pid is as the caller knows it.
struct wake wake_of_exit(int pid, const struct wait_report *wait);
// For a call that a signal has ended: makes it a wait for a child, if one has exited meanwhile.
void wait_explain_signal(struct wait_report *wait);
// For the end of a stream that nobody has stamped: the last process to exit or exec meanwhile.
struct wake wake_of_last_exit(const struct wait_report *wait);
