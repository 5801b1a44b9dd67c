// Only all nodes together know whom a call of MPI, torch.distributed or NCCL waits for.
#pragma once
#include "capture/snapshot/snapshot.h"

// Gives the threads in such calls their targets, as ranks. A call of MPI that nobody has published
// gets at least its name.
void snapshots_add_rank_targets(snapshot_vec *nodes);
