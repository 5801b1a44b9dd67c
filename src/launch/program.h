// Runs a command and records it: alone, as one rank of a job, or as the launcher of a whole job.
#pragma once
#include "launch/launch.h"

// Finds the command's file and checks that it can run. If it is a rewritten binary, its built-in
// settings fill in those that are not set. The caller frees `path`, even on failure.
MUST_USE struct error *launch_find_program(struct settings *settings, const char *name,
                                           char **path);
// Returns once the results are written. If a signal ends the command, it ends this process too. A
// command that cannot be recorded, through no mistake in the settings, replaces this process.
MUST_USE struct error *launch_program(struct launch *launch);
