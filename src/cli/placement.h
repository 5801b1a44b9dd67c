// Where a launcher such as mpirun or srun has put this process in its job.
#pragma once
#include "bare/compiler.h"

struct placement {
    uint64_t rank, ranks;
    uint64_t local_ranks; // on this node; 0 if unknown
    char job[32];         // the same on all nodes, and fit for a file name
};

// False unless it is one of several.
bool placement_find(struct placement *placement);
