// Bounds an accumulator's tree of traced calls; see bare/bounds.h. Beyond the bound, a call on a
// new path, and all below it, is in the node RARE_PATHS of the last caller that has a node. Its
// function's figures go to a struct rare_total. Calls of libraries that hooks report keep their
// nodes, since views such as MPI's read those.
#pragma once
#include "capture/nesting.h"

struct accumulator;

// A node costs a report about a kilobyte.
#define MOST_NODES_UNPAID 150000

// For a path that has no node, once there are MOST_NODES_UNPAID. Gives the node for the slice.
uint32_t rare_calls_open(struct accumulator *sums, uint32_t track, const struct slice *slice,
                         const struct slice *parent);
// For every slice, once the accumulator has `rare`. False if it is to be summed in its node.
bool rare_calls_close(struct accumulator *sums, uint32_t track, struct slice *slice,
                      struct moment end);
// Gives the node that the instant counts in.
uint32_t rare_calls_take_instant(struct accumulator *sums, const struct event *event,
                                 const struct slice *parent);
void rare_calls_free(struct accumulator *sums);
