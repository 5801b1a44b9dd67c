// Tells from the snapshots of all nodes whether a job is stuck, and why.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "capture/snapshot/verdict.h"

// It is stuck if a wait that should be short has lasted `least_ns`, and nothing that it depends on
// has communicated meanwhile. `own` is the node to find a witness on, or NULL.
void hang_judge(struct verdict *verdict, const snapshot_vec *nodes, uint64_t least_ns,
                const struct snapshot *own);

// The `least_ns` for a job that is looked at, or cancelled, whenever its user likes.
uint64_t hang_least_notable_ns(const snapshot_vec *nodes);
