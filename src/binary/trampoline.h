// Writes one function's trampoline, and the jumps that lead into it.
#pragma once
#include "binary/layout.h"
#include "binary/plan_draft.h"

// The wishes must be sorted. Adds one unit, and one probe for each wish; `order` receives, for
// each probe, the index of its wish.
void trampoline_write(struct plan_draft *draft, const struct layout *layout,
                      const struct wishes *wishes, id_vec *order);
