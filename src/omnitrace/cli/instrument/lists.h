// The lists of functions that omnitrace-instrument writes and prints.
#pragma once
#include "omnitrace/cli/instrument/rules.h"

// `binaries` holds the program first, and then its libraries.
MUST_USE struct error *lists_write(struct omni_invocation *invocation, struct rules *rules,
                                   const text_vec *binaries);
