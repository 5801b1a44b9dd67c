// The subcommands. Each gets its settings and operands, and gives an error or sets the exit status.
#pragma once
#include "base/log.h"
#include "launch/launch.h"
#include "launch/standalone.h"
#include "settings/sources.h"

struct invocation {
    struct settings settings;
    struct command_line line;
    int status;
};

// X(name, scope, whether the operands are a command, usage, description)
#define COMMANDS(X)                                                                         \
    X(run, FOR_RECORDING, true, "[OPTIONS] -- COMMAND...",                                  \
      "record a command, and say where its time went")                                      \
    X(python, FOR_RECORDING, true, "[OPTIONS] SCRIPT|-m MODULE...",                         \
      "run a Python script, and trace its calls")                                           \
    X(causal, FOR_RECORDING | FOR_EXPERIMENTING, true, "[OPTIONS] -- COMMAND...",           \
      "predict what speeding up each function or line would gain")                          \
    X(attach, FOR_ATTACHING, false, "PID|PROGRAM... [OPTIONS]",                             \
      "record a running job, until Ctrl-C or --duration")                                   \
    X(rewrite, FOR_REWRITING, false, "-o OUTPUT [OPTIONS] -- BINARY",                       \
      "write a copy of a binary with probes built in")                                      \
    X(top, 0, false, "[RUN|PID]", "follow a running job in the terminal")                   \
    X(status, FOR_STATUS, false, "[RUN|PID] [OPTIONS]",                                     \
      "say what every thread is doing now, and whom it waits for")                          \
    X(report, FOR_REPORTING, false, "[RUN...] [OPTIONS]",                                   \
      "print a view of a run, by default the latest")                                       \
    X(export, FOR_EXPORTING, false, "[RUN...] --format FORMAT -o FILE",                     \
      "write a run in another tool's format")                                               \
    X(view, FOR_VIEWING, false, "[RUN...] [OPTIONS]",                                       \
      "serve a run's report and trace to a browser")                                        \
    X(diff, FOR_COMPARING, false, "OLD NEW [OPTIONS]", "say what changed between two runs") \
    X(scaling, FOR_SCALING, false, "RUN... [OPTIONS]",                                      \
      "compare one program at several sizes, and say what fails to scale")                  \
    X(query, FOR_QUERYING, false, "[RUN...] SQL [OPTIONS]",                                 \
      "ask about a run's views and events in SQL")                                          \
    X(merge, FOR_MERGING, false, "RUN... -o FILE", "join runs into one file")               \
    X(avail, FOR_LISTING, false, "[REGEX] [OPTIONS]",                                       \
      "list the settings and counters, or write a config file")                             \
    X(doctor, 0, false, "", "check what works on this machine")

#define COMMAND_DECLARATION(name, ...) \
    MUST_USE struct error *command_##name(struct invocation *invocation);
COMMANDS(COMMAND_DECLARATION)

// Runs the subcommand that the first argument names.
MUST_USE struct error *cli_dispatch(char **arguments, int *status);
// Records a program whose agent has started this process as its recorder.
MUST_USE struct error *cli_record_standalone(const struct standalone *standalone);

// Loads the settings, in rising precedence: `built_in`, the config file, variables, flags. Free the
// invocation even on failure.
MUST_USE struct error *invocation_load(struct invocation *invocation, const char *built_in);
void invocation_free(struct invocation *invocation);
// A launch of the operands, whose results are the summary and the exports.
struct launch invocation_describe_launch(struct invocation *invocation);
// Has `record` carry out that launch, and takes over its exit status.
MUST_USE struct error *invocation_launch(struct invocation *invocation,
                                         struct error *(*record)(struct launch *launch));

// How messages are shown: on standard error, behind "kymo: ".
void print_kymo_message(const char *message);
