// Finds the order in which a function's springboards and redirections can be removed while it runs.
//
// Once a patch is gone, instructions that had moved run in place again. None of those may still lie
// under another jump, and the bytes must go back with one store. An island is never removed, since
// a thread may be about to run it.
#pragma once
#include "binary/planner/layout.h"

// Replaces `patched` with the instructions that are springboards or redirected, and says how many
// at its beginning can be undone, in that order.
uint32_t unpatch_order_find(const struct layout *layout, id_vec *patched);
