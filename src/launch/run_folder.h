// Chooses and makes the folder of a new run. No earlier run is lost or mixed with it, and no rank
// is refused, since the others would wait for it for ever.
#pragma once
#include "launch/ranks/rank_info.h"
#include "settings/settings.h"

#define DEFAULT_PARENT "kymo-output"

struct run_folder {
    char *path;
    bool is_new, has_new_parent;
    char job[sizeof(struct rank_info){0}.job]; // in its captures' names, if it will have several
    // While the folder is deferred: the capture, which has no name yet, and the latest time for
    // one.
    int unnamed_fd;
    uint64_t due_ns;
};

// For a process that is not known to be a rank. A folder with a finished run is refused, but for
// more causal experiments. While that run goes on, a `command` may be one of its ranks after all;
// NULL cannot.
MUST_USE struct error *run_folder_make(struct run_folder *folder, const struct settings *settings,
                                       const char *program, const char *command);
// `git clone URL .` and its like need an empty folder to stay so. If the current one is, this only
// chooses the default folder's path, and gives true.
bool run_folder_defer(struct run_folder *folder, const char *program);
// Makes a folder that was deferred, and links the capture into it: `at_once`, or else if the
// current folder is no longer empty or the time is up.
void run_folder_make_deferred(struct run_folder *folder, const char *capture_path, bool at_once);
// All nodes choose the same one.
MUST_USE struct error *run_folder_make_for_job(struct run_folder *folder,
                                               const struct settings *settings,
                                               const struct rank_info *rank_info);
MUST_USE struct error *run_folder_make_temporary(struct run_folder *folder);
// Says so if the run is not where --output asked for it.
void run_folder_log_move(const struct settings *settings, const char *path);
// For a run that did not start.
void run_folder_discard(const struct run_folder *folder, const char *capture_path);

// When its newest capture was written; 0 if it has none.
uint64_t run_folder_written_ns(const char *path);
bool run_folder_has_one_capture(const char *path);
// Whether a recorder, on any node, still writes into it.
bool run_folder_is_being_recorded(const char *path);
// Gives the other nodes some seconds to complete their captures. False if there is none.
bool run_folder_await(const char *path);
bool run_folder_await_for(const char *path, uint64_t most_ns);
