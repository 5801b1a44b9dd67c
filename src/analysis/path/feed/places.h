// Numbers the graph's activities, and finds the user's place in each stack once.
#pragma once
#include "analysis/path/graph.h"

struct places {
    struct wait_graph *graph;
    struct map activities, by_stack; // both lead to an activity
    id_vec pure_mixes;               // by activity
};

// Finds or adds it. The user's place is filled in.
uint32_t places_activity(struct places *places, struct activity activity);
// The mix of that activity alone.
uint32_t places_pure_mix(struct places *places, uint32_t activity);
void places_free(struct places *places);
