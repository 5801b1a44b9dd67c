// `kymo run -- mpirun ... app` is run as `mpirun ... kymo run -- app`, since only the launcher can
// reach the other nodes.
#pragma once
#include "launch/launch.h"

// The places in `command` where the launcher's programs begin. Empty unless it is a launcher whose
// options are understood.
id_vec launcher_find_programs(char *const *command);

// The file that a launcher would run for `word` on this node, or NULL. Open MPI looks in its --path
// before PATH, and last in the current folder.
char *launcher_search_program(const char *word);

// Whether a process of that name is a launcher, or one's daemon on a node.
bool launcher_has_process_name(const char *name);
// The standard error of the mpirun or the like that this process descends from; -1 if there is none
// on this node. Unlike a rank's own, it still leads to the user once the launcher has gone.
int launcher_open_error_output(void);

MUST_USE struct error *launcher_run(struct launch *launch, const char *path,
                                    const id_vec *programs);
