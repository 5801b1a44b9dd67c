// Gives a path its row. Beyond the bound, that is the row of its folder's other files, and the path
// is a candidate with a copy of its own figures. These move with it if it gets a row after all.
#pragma once
#include "agent/events/tally.h"

// NULL if there is no room at all. `*candidate` becomes the path's key if the row is not its own,
// and else 0. The path, in a buffer of PATH_MAX bytes, is overwritten.
struct wire_tally *file_row(char *path, uint64_t *candidate);

// Whether the candidate is still one, and still too light. If not, its path must be looked up anew.
bool other_file_stays(const struct wire_tally *others, uint64_t candidate);

// After a call has been added to `others`. Gives the copy that it is to be added to too, or NULL.
struct wire_tally *other_file_credit(const struct wire_tally *others, uint64_t candidate,
                                     uint64_t ticks);
