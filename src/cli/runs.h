// Run folders: making a new one, and opening those that exist.
#pragma once
#include "capture/reader.h"
#include "settings/settings.h"

struct run_folder {
    char *path;
    bool is_new;
};

// Never gives one that holds a capture.
MUST_USE struct error *run_folder_make(struct run_folder *folder, const struct settings *settings,
                                       const char *program);
// For a run that did not start.
void run_folder_discard(const struct run_folder *folder, const char *capture_path);

// With no paths, the latest run. A recorder that is still at work is asked to flush first.
MUST_USE struct error *runs_open(capture_vec *run, const text_vec *paths);
