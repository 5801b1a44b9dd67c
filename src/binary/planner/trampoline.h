// Writes one function's trampoline, and the jumps that lead into it.
#pragma once
#include "binary/planner/layout.h"
#include "binary/planner/plan_builder.h"

// The requests must be sorted. Adds one unit, and one probe for each request; `written_requests`
// receives, for each probe, the index of its request.
void trampoline_write(struct plan_builder *builder, const struct layout *layout,
                      const struct probe_requests *requests, id_vec *written_requests);
