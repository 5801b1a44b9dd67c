// The lists of functions that omnitrace-instrument writes and prints.
#pragma once
#include "cli/compat/rules.h"

// For the first binary, and the libraries after it.
MUST_USE struct error *lists_deliver(struct job *job, struct rules *rules,
                                     const text_vec *binaries);
