// Runs the user's command so that it cannot tell that kymo stands between it and the shell, and so
// that nothing which happens to kymo afterwards changes its status.
#pragma once
#include "launch/launch.h"
#include "launch/process/relay.h"

struct child {
    int pid;
    int wait_status; // as waitpid gives it
    uint64_t original_mask;
    struct sigaction original_on_child;
    struct relay relay;
};

// From here on, this process has all signals blocked.
MUST_USE struct error *child_start(struct child *child, const char *path, char *const *arguments,
                                   char *const *env);
// Says why, and runs the command in this process. `subject` is what the message calls it.
MUST_USE struct error *child_exec_unrecorded(const char *path, char *const *arguments,
                                             const char *subject, struct error *cause);
// Passes signals on meanwhile, and leaves the command's descriptors to it.
void child_wait(struct child *child, const struct launch *launch);
// After the command's end, runs `work` in a process of its own, which Ctrl-C cuts short. False if
// that process fails or `work` gives false.
bool child_run_after(const struct child *child, const char *folder, bool (*work)(void *context),
                     void *context);
// Makes the command's exit status the launch's. If a signal ended the command, it ends kymo too.
void child_copy_status(const struct child *child, struct launch *launch);
