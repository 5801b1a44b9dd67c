// Omnitrace's commands, as translations into kymo's own. kymo is one of them when it is called by
// its name.
#pragma once
#include "cli/commands.h"

bool compat_is_command(const char *program);
MUST_USE struct error *compat_dispatch(char **arguments, int *status);
// For a program that starts its own recorder: takes over if Omnitrace's tools have marked
// `built_in`.
MUST_USE struct error *compat_adopt(struct invocation *invocation, const char *built_in, int pid);
