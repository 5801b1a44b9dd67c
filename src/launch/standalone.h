// The recorder of a program that no command of kymo has started: a rewritten binary, or one that
// preloads the agent. The program's agent has started this process.
#pragma once
#include "launch/launch.h"
#include "wire/session.h"

struct standalone {
    struct endpoint endpoint;
    int program_pid;
    char *built_in; // the settings in the program's rewritten modules
};

// Takes over the socket from the agent, and lets go of the program's descriptors. Free the result
// even on failure.
MUST_USE struct error *standalone_accept(struct standalone *standalone);
void standalone_free(struct standalone *standalone);
// Records in this process, and returns once the results are written.
MUST_USE struct error *launch_standalone(const struct launch *launch,
                                         const struct standalone *standalone);
