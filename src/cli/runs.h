// Run folders: making a new one, and opening those that exist.
#pragma once
#include "capture/reader.h"
#include "settings/settings.h"

struct run_folder {
    char *path;
    bool is_new;
};

// Never gives one that holds a capture, unless of the same `job`, which may be NULL, or
// for more causal experiments.
MUST_USE struct error *run_folder_make(struct run_folder *folder, const struct settings *settings,
                                       const char *program, const char *job);
MUST_USE struct error *run_folder_make_temporary(struct run_folder *folder);
// The same on all of its nodes.
char *run_folder_of_job(const struct settings *settings, const char *job);
// Gives the other nodes some seconds to complete their captures. False if there is none.
bool run_folder_await(const char *folder);
// For a run that did not start.
void run_folder_discard(const struct run_folder *folder, const char *capture_path);

// With no paths, the latest run. A recorder that is still at work is asked to flush first.
MUST_USE struct error *runs_open(capture_vec *run, const text_vec *paths);
