// The progress points of causal profiling. Call these only if `agent.causal`.
#pragma once
#include "agent/names.h"

// Finds or adds it. NULL if there are too many.
struct progress_point *point_named(enum point_kind kind, arena_ref name);

void point_visit(enum point_kind kind, arena_ref name);
void point_arrive(arena_ref name);

// The end is that of the innermost region with the name, or with any if it is 0.
void point_region_begin(arena_ref name);
void point_region_end(arena_ref name);
