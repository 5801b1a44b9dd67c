// `kymo run -- mpirun ... app` is run as `mpirun ... kymo run -- app`, since only the launcher can
// reach the other nodes.
#pragma once
#include "cli/commands.h"

// The places in `command` where the launcher's programs begin. Empty unless it is a launcher whose
// options are understood.
id_vec launcher_find_programs(char *const *command);

MUST_USE struct error *launcher_run(struct invocation *invocation, const char *path,
                                    const id_vec *programs);
