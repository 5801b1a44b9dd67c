// Passes signals and stops on between the program and the shell or launcher, which sees only kymo.
#pragma once
#include "launch/process/guard.h"
#include "launch/process/terminal.h"

struct relay {
    int program_pid;
    const struct endpoint *recorder; // NULL if the program has none
    struct watchers watchers;
    struct terminal terminal;
    bool was_told_to_end; // SIGTERM or SIGINT has come
};

// All signals must be blocked. Gives the program's status, as waitpid does.
int relay_until_exit(struct relay *relay);
