// The size of a run: how many workers it was given.
#pragma once
#include "analysis/path/graph.h"

// Its ranks times their OpenMP threads. Without either, the most threads that worked at once.
uint64_t workers_count(const struct wait_graph *graph);
// False for launchers, and for helper threads that hardly work.
bool track_is_worker(const struct wait_graph *graph, const struct graph_track *track);
