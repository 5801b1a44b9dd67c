// Finds the name that a user most likely meant.
#pragma once
#include "base/error.h"

// Levenshtein's distance: how many characters must be inserted, deleted or replaced.
size_t edit_distance(const char *a, const char *b);

struct nearest {
    const char *typed;
    const char *name; // the best candidate so far
    size_t edits;
};

// Keeps `candidate` if it is nearer to what was typed than the best so far.
void nearest_consider(struct nearest *nearest, const char *candidate);
// Whether the best candidate is so near that what was typed is probably a slip for it.
bool nearest_is_likely(const struct nearest *nearest);
// "unknown KIND TYPED", with the likely name, or else with `elsewhere`: where to find the names.
MUST_USE struct error *error_unknown(const char *kind, const struct nearest *nearest,
                                     const char *elsewhere);
