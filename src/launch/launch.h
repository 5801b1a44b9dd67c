// One request to record, as any command makes it: the settings, the program, and what to do with
// the finished run. The functions of program.h, experiments.h, attach.h and standalone.h carry it
// out.
#pragma once
#include "settings/settings.h"

// Turns a finished run into what its user sees. It runs in a process of its own, or in the recorder
// if that outlives the command, so changes to `context` do not reach the caller.
struct result_handler {
    // It reports its own failures, since the program's exit status must stand.
    void (*write)(void *context, const struct settings *settings, const char *folder,
                  bool with_summary);
    void (*on_attached)(void *context); // may be NULL
    void *context;
    bool has_own_files; // it writes files even with --export none
    bool uses_stdout;
    bool ranks_need_mpi; // a launcher's process counts as a rank only if it uses MPI
};

struct launch {
    struct settings *settings;
    char *const *command; // ended by NULL; unused where the program is running already
    struct result_handler results;
    bool runs_again;     // the command will be run once more, and so needs its descriptors
    bool defers_results; // they are written after a later run into the same folder
    // The outcome.
    int status;   // for kymo to exit with
    char *folder; // of the last run that was recorded
};

void launch_free(struct launch *launch);

// Finds the mistakes that would otherwise show only after the run. Counters are checked only
// `on_this_node`, since the nodes of a job may have others than the one that starts it.
MUST_USE struct error *launch_check_settings(const struct settings *settings, bool on_this_node);
// Whether there is anything to write beside the capture.
bool launch_has_result_files(const struct launch *launch);
void launch_write_results(const struct launch *launch, const char *folder, bool with_summary);
// The summary alone, which is sooner done.
void launch_print_summary(const struct launch *launch, const char *folder);
// Closes the descriptors that the command has inherited, unless results or later runs need them.
void launch_release_descriptors(const struct launch *launch);
