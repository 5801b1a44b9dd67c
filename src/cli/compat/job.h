// One use of an Omnitrace command: its settings, its target, and where its messages go.
#pragma once
#include <stdio.h>
#include <time.h>

#include "cli/commands.h"
#include "export/omnitrace/run.h"

// Begins each line of settings in a binary, followed by the brand's name. kymo's own parser sees a
// comment.
#define BUILT_IN_MARK "#"
// Below the prefix, where the commands are.
#define COMPAT_FOLDER "libexec/kymo/omnitrace"

struct job {
    struct omni_settings settings; // first only what flags say, and after config_load all
    const char *tool;              // such as "run"
    char **arguments;
    text_vec command; // of the target
    size_t program;   // its word that is the program, after any launcher
    time_t launch;
    int parent_pid;
    uint64_t since_ns; // by the calendar; earlier captures are not this run's
    bool keeps_folder; // for more runs
    int status;
};

// X(suffix, function, description)
#define COMPAT_TOOLS(X)                                                                    \
    X("run", run, "Records a program.")                                                    \
    X("sample", sample, "Records a program, with samples of its call stacks.")             \
    X("instrument", instrument,                                                            \
      "Traces the functions of a program, or writes a copy of it that does.")              \
    X("causal", causal, "Runs a program again and again, with causal experiments.")        \
    X("causal-plot", plot, "Shows the results of causal experiments.")                     \
    X("avail", avail, "Lists settings, components and counters, and writes config files.") \
    X("python", python, "Records a Python script.")

#define COMPAT_DECLARATION(suffix, function, description) \
    MUST_USE struct error *compat_##function(struct job *job);
COMPAT_TOOLS(COMPAT_DECLARATION)

void job_begin(struct job *job, const struct omni_brand *brand);
void job_free(struct job *job);
PRINTF_LIKE(2) void job_warn(const struct job *job, const char *format, ...);
// Only if VERBOSE is at least `level`.
PRINTF_LIKE(3) void job_say(const struct job *job, int level, const char *format, ...);

// The first word of the command that the pattern matches.
MUST_USE struct error *job_find_program(const struct job *job, const char *pattern, size_t *place);
// Replaces this process with it, and returns only if that fails.
MUST_USE struct error *job_become_command(struct job *job);

char *words_joined(const text_vec *words, const char *separator);
