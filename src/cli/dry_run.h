// Lists what would be probed, and what is skipped and why.
#pragma once
#include "base/error.h"
#include "settings/settings.h"

// With `with_libraries`, also those that the program loads at its start, if the settings can choose
// any.
MUST_USE struct error *dry_run_print(const struct settings *settings, const char *path,
                                     bool with_libraries);
// The libraries that are loaded in a process, if the settings can choose any.
MUST_USE struct error *dry_run_print_process(const struct settings *settings, int pid);
