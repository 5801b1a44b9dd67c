// The subcommands. Each gets its settings and operands, and gives an error or sets the exit status.
#pragma once
#include "settings/sources.h"

struct invocation {
    struct settings settings;
    struct command_line line;
    int status;
    char *folder; // of the last run that was recorded
    const char
        *built_in; // more text for a rewritten binary, which is then written even with no probes
};

// X(name, scope, whether the operands are a command, usage, description)
#define COMMANDS(X)                                                                         \
    X(run, FOR_RECORDING, true, "[OPTIONS] -- COMMAND...",                                  \
      "record a command, and say where its time went")                                      \
    X(python, FOR_RECORDING, true, "[OPTIONS] SCRIPT|-m MODULE...",                         \
      "run a Python script, and trace its calls")                                           \
    X(causal, FOR_RECORDING | FOR_EXPERIMENTING, true, "[OPTIONS] -- COMMAND...",           \
      "predict what speeding up each function or line would gain")                          \
    X(attach, FOR_RECORDING, false, "PID [OPTIONS]",                                        \
      "record a running process, until Ctrl-C or --duration")                               \
    X(rewrite, FOR_REWRITING, false, "-o OUTPUT [OPTIONS] -- BINARY",                       \
      "write a copy of a binary with probes built in")                                      \
    X(report, FOR_REPORTING, false, "[RUN...] [OPTIONS]",                                   \
      "print a view of a run, by default the latest")                                       \
    X(export, FOR_EXPORTING, false, "[RUN...] --format FORMAT -o FILE",                     \
      "write a run in another tool's format")                                               \
    X(view, FOR_VIEWING, false, "[RUN...] [OPTIONS]",                                       \
      "serve a run's report and trace to a browser")                                        \
    X(diff, FOR_COMPARING, false, "OLD NEW [OPTIONS]", "say what changed between two runs") \
    X(query, FOR_QUERYING, false, "[RUN...] SQL [OPTIONS]",                                 \
      "ask about a run's views and events in SQL")                                          \
    X(merge, FOR_MERGING, false, "RUN... -o FILE", "join runs into one file")               \
    X(avail, FOR_LISTING, false, "[REGEX] [OPTIONS]",                                       \
      "list the settings and counters, or write a config file")                             \
    X(doctor, 0, false, "", "check what works on this machine")

#define COMMAND_DECLARATION(name, ...) \
    MUST_USE struct error *command_##name(struct invocation *invocation);
COMMANDS(COMMAND_DECLARATION)

// What an agent starts when it finds no recorder.
MUST_USE struct error *command_standalone(void);

// Loads the settings anew, in rising precedence: `defaults`, the config file, variables, flags.
MUST_USE struct error *invocation_load(struct invocation *invocation, const char *defaults);

void invocation_free(struct invocation *invocation);

#define AGENT_NAME "libkymo.so"

PRINTF_LIKE(1) void complain(const char *format, ...);
// The folder above the program's. The caller frees it.
char *installation_prefix(void);
// A path to the agent that the loader can preload. The caller frees it.
MUST_USE struct error *agent_locate(char **path);
