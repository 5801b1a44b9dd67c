// Finds the name that a user most likely meant.
#pragma once
#include "bare/compiler.h"

struct nearest {
    const char *typed;
    const char *name; // the best candidate so far
    size_t edits;
};

void nearest_consider(struct nearest *nearest, const char *candidate);
