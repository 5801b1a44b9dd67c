// One use of an Omnitrace command: its settings, its target, and where its messages go.
#pragma once
#include <stdio.h>
#include <time.h>

#include "omnitrace/analysis/run.h"

// In a rewritten binary, each line of Omnitrace's settings begins with this and the product's name,
// so that kymo's own parser sees a comment.
#define BUILT_IN_MARK "#"
// Where the commands lie, below the installation's prefix.
#define OMNI_COMMANDS_FOLDER "libexec/kymo/omnitrace"

// Followed by a dash and a version, it names the interpreter too.
#define PYTHON_TOOL "python"

struct omni_invocation {
    struct omni_settings settings; // first only what flags say, and after config_load all
    const char *tool;              // such as "run"
    const char *usual_folder;      // if it is set, the default of OUTPUT_PATH
    char **arguments;
    text_vec command; // of the target
    size_t program;   // the index of the program in `command`, after any launcher
    time_t launch_time;
    int parent_pid;
    uint64_t since_ns;  // by the calendar; earlier captures are not this run's
    bool shares_folder; // several runs record into one folder, so captures stay there
    bool runs_again;    // the command will run once more after this run
    bool is_muted;      // by RANK_FILTER_LOGS
    bool tells_results; // warnings are now of failures and losses, which nothing silences
    int attached_fd;    // if it is above 0, it gets a byte when the target has been attached
    int status;
};

// X(suffix, function, description)
#define OMNI_TOOLS(X)                                                                      \
    X("run", run, "Records a program.")                                                    \
    X("sample", sample, "Records a program, with samples of its call stacks.")             \
    X("instrument", instrument,                                                            \
      "Traces the functions of a program, or writes a copy of it that does.")              \
    X("attach", attach, "Records processes that are already running.")                     \
    X("causal", causal, "Runs a program again and again, with causal experiments.")        \
    X("causal-plot", causal_plot, "Shows the results of causal experiments.")              \
    X("avail", avail, "Lists settings, components and counters, and writes config files.") \
    X(PYTHON_TOOL, python, "Records a Python script.")

#define OMNI_TOOL_DECLARATION(suffix, function, description) \
    MUST_USE struct error *omni_command_##function(struct omni_invocation *invocation);
OMNI_TOOLS(OMNI_TOOL_DECLARATION)

void omni_invocation_begin(struct omni_invocation *invocation, const struct omni_product *product);
void omni_invocation_free(struct omni_invocation *invocation);
PRINTF_LIKE(2) void omni_warn(const struct omni_invocation *invocation, const char *format, ...);
// By LOG_LEVEL, or else by VERBOSE and DEBUG. At -1 only warnings are printed, and below that none.
int omni_verbosity(const struct omni_settings *settings);
// Only if the verbosity is at least `level`.
PRINTF_LIKE(3)
void omni_log(const struct omni_invocation *invocation, int level, const char *format, ...);
// For a setting that tunes machinery which kymo does not have. Only the successor says so.
void omni_log_needless(const struct omni_invocation *invocation, const char *name);

// The first word of the command that the pattern matches.
MUST_USE struct error *omni_find_program(const struct omni_invocation *invocation,
                                         const char *pattern, size_t *place);
// The target's command, ended by NULL as exec wants it.
char *const *omni_command_words(struct omni_invocation *invocation);
// Replaces this process with the target's command, and returns only if that fails.
MUST_USE struct error *omni_exec_command(struct omni_invocation *invocation);

char *words_joined(const text_vec *words, const char *separator);
