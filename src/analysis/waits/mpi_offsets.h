// After `kymo attach`, each rank numbers messages and collectives from the moment of its own
// attach. This finds by how much the numbers of two ranks differ, from the times of their calls: no
// message arrives before it was sent, and nobody leaves a barrier before all have come.
#pragma once
#include "analysis/waits/mpi_actions.h"

// NULL unless the run was attached to. It takes a pass over the run.
struct mpi_offsets *mpi_offsets_find(const struct run *run);
void mpi_offsets_free(struct mpi_offsets *offsets);

// The action's id as its partners have it. Where that is not known, it matches nobody's.
uint64_t mpi_offsets_apply(const struct mpi_offsets *offsets, uint32_t capture, uint32_t process,
                           const struct mpi_action *action);
