// Aligns the clocks of a run's nodes, so that no message arrives before it was sent, and no member
// leaves a barrier before all have come.
//
// The calendar gives the first guess. Each period of the run then gets the least correction that
// its own messages demand, which follows clocks that drift.
#pragma once
#include "capture/reader.h"

// Sets the captures' shifts. It takes passes over the events, so it is a step of opening a run only
// for what compares the times of different nodes.
void clocks_align(capture_vec *run);
