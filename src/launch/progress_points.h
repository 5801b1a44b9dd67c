// Looks for the places of --progress before the run, so that a typo does not cost a whole run.
#pragma once
#include "settings/settings.h"

// Warns of each place that neither the program nor the libraries that it is linked with have.
void progress_points_check(const struct settings *settings, char *const *command);
