// Finds the order in which a function's doors and redirections can be taken out while it runs.
//
// Taking one out revives instructions that had moved. None of those may still lie under another
// jump, and the bytes must go back with one store. A hole is never taken out, since a thread may be
// about to run it.
#pragma once
#include "binary/layout.h"

// Replaces `ways_in` with the steps that are doors or redirected, and says how many at its
// beginning can be undone, in that order.
uint32_t undoing_order(const struct layout *layout, id_vec *ways_in);
