// Finds the name that a user most likely meant.
#pragma once
#include "bare/compiler.h"

// Levenshtein's distance: how many characters must be inserted, deleted or replaced.
size_t edit_distance(const char *a, const char *b);

struct nearest {
    const char *typed;
    const char *name; // the best candidate so far
    size_t edits;
};

// Keeps `candidate` if it is nearer to what was typed than the best so far.
void nearest_consider(struct nearest *nearest, const char *candidate);
