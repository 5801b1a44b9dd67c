// What --help prints.
#pragma once
#include "omnitrace/cli/flag_table.h"
#include "omnitrace/cli/invocation.h"

// `topic` is NULL for a plain --help. Only a command whose flags have topics takes another.
MUST_USE struct error *help_print(const struct flag_tables *tables,
                                  const struct omni_invocation *invocation, const char *topic);
