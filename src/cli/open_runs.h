// Opens the runs that a command names.
#pragma once
#include "capture/reader.h"
#include "settings/settings.h"

// The folder of the run that was written last. The caller frees it.
MUST_USE struct error *runs_find_latest(char **path);
// What `kymo status` and `kymo top` are to look at: a run, or else a process that has none. The
// operand may be NULL. The caller frees the path.
MUST_USE struct error *runs_find_live(const char *operand, char **path, int *pid);
// With no paths, the latest run. A recorder that is still at work is asked to flush first.
MUST_USE struct error *runs_open(capture_vec *run, const text_vec *paths);
