// Tells the recorder where a process fails: at a fault, at abort(), or at an exit with a failure.
//
// The signals get a handler of ours, which reports and then does what would have happened without
// it. The program sees only its own actions, and a core file shows the same registers.
#pragma once
#include <signal.h>
#include <stdbool.h>

// After signals_claim, if that is called at all.
void faults_watch(__typeof__(sigaction) *original);
// Whether the thread's sandbox allows the calls that passing on a signal needs.
bool faults_can_be_watched(void);
void faults_unwatch(void);

// The program's sigaction, for any signal but the sampler's.
int faults_sigaction(__typeof__(sigaction) *original, int number, const struct sigaction *action,
                     struct sigaction *old);
// Our handler, if the program leaves this signal to its default. It must run where the kernel has
// put the frame, since the thread's own stack may be full.
void *faults_default_handler(int number);

void faults_report_exit(int status);
// `wait_status` is what wait() has given for the child.
void faults_report_child(int pid, int wait_status);
