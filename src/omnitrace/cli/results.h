// Writes Omnitrace's files from a run, and says where they are.
#pragma once
#include "omnitrace/cli/invocation.h"

// Failures are warnings, since the program's own exit status must stand.
void omni_results_write(const struct omni_invocation *invocation, const char *folder);
// Moves the captures from the recording's folder to the other output files.
void omni_results_move_captures(const struct omni_invocation *invocation, const char *folder);
