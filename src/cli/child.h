// Runs the user's command so that it cannot tell that kymo stands between it and the shell.
#pragma once
#include <signal.h>

#include "base/error.h"

struct child {
    int pid;
    sigset_t original_mask;
    int witness_pid, witness_fd;
};

// From here on, signals are held until child_wait.
MUST_USE struct error *child_start(struct child *child, const char *path, char *const *arguments,
                                   char *const *env);
// Passes signals on meanwhile. Gives the status as waitpid does.
int child_wait(struct child *child);
// The exit status to give. If a signal ended the command, it ends kymo too.
int child_mirror(int wait_status);
