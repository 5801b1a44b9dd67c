// The words in which reports speak of the critical path.
#pragma once
#include "analysis/path/graph.h"

// Such as "rank 3" or "worker 4711". The caller frees it.
char *graph_track_name(const struct wait_graph *graph, uint32_t track);

#define SPAN_UNEXPLAINED UINT32_MAX

// What a span of the path is named after: the call that it is in, or the user's function with the
// largest share. 0 for a wake-up, which is drawn with the work that follows. `known` begins empty,
// and saves work between calls.
uint32_t span_main_function(const struct wait_graph *graph, const struct span *span, id_vec *known);
const char *span_function_name(const struct wait_graph *graph, uint32_t function);

// Where the path runs, how much of it is unexplained, and how much of the run was read. NULL if
// only one thread worked, so that the path says no more than the profile. The caller frees it.
char *path_describe(const struct profile *profile);
