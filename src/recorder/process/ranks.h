// Gives processes their ranks. Several can claim one, such as a wrapper script and the MPI program
// that it starts, so a capture keeps only those from the best source that it has.
#pragma once
#include "recorder/process/process.h"

// From worst to best.
enum rank_source {
    RANK_FROM_LAUNCHER, // of the command that `kymo run` started as a rank
    RANK_FROM_TORCHRUN, // of a worker of a torchrun that is itself recorded
    RANK_FROM_MPI,
};

struct ranks *ranks_new(struct sink *out, struct processes *processes);
void ranks_free(struct ranks *ranks);

// `count` is the size of the job; 0 offers nothing.
void ranks_offer(struct ranks *ranks, struct process *process, enum rank_source source,
                 uint64_t rank, uint64_t count);
// Offers the rank of a process that has just started a program, if torchrun has started it.
void ranks_find_torchrun(struct ranks *ranks, struct process *process);
