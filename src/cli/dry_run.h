// Lists what would be probed, and what is skipped and why.
#pragma once
#include "base/error.h"
#include "settings/settings.h"

// With `with_libraries`, it also lists the libraries that the program loads at its start, if the
// settings can choose any.
MUST_USE struct error *dry_run_print(const struct settings *settings, const char *path,
                                     bool with_libraries);
// The same for a process, with the libraries that it has loaded, if the settings can choose any.
MUST_USE struct error *dry_run_print_process(const struct settings *settings, int pid);
