// What follows a recording: the files beside the capture, and the summary.
#pragma once
#include "settings/settings.h"

MUST_USE struct error *results_check_settings(const struct settings *settings, bool on_this_node);
bool results_has_exports(const struct settings *settings);
// Failures are printed, since the program's own exit status must stand.
void results_deliver(const struct settings *settings, const char *folder, bool with_summary);

// From now on, in this process and the recorders that it starts, `deliver` does that instead.
typedef void results_handler(void *context, const char *folder);
void results_redirect(results_handler *deliver, void *context);
