// The progress points of causal profiling. Call these only if `causal_page`.
#pragma once
#include "agent/events/names.h"
#include "wire/causal.h"

// Finds or adds the progress point. NULL if there are too many.
struct progress_point *progress_point_for(enum point_kind kind, arena_ref name);

void progress_visit(enum point_kind kind, arena_ref name);
void progress_arrive(arena_ref name);

// The end is that of the innermost region with the name, or with any if it is 0.
void progress_region_begin(arena_ref name);
void progress_region_end(arena_ref name);
