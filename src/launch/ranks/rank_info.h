// Where a launcher such as mpirun or srun has put this process in its job.
#pragma once
#include "base/buffer.h"

struct rank_info {
    uint64_t rank;
    bool has_rank;
    uint64_t ranks, local_ranks; // in all, and on this node; 0 if unknown
    char job[64];                // the same on all nodes, and fit for a file name
    // If later jobs can get the same name, the calendar time at which this job's launcher began;
    // else 0.
    uint64_t since_ns;
};

// False unless this process is one of several ranks, or may be.
bool rank_info_find(struct rank_info *rank_info);
// The same, but a `job` that is not empty names the job, under any launcher.
bool rank_info_find_in(struct rank_info *rank_info, const char *job);
// Only the rank and the number of ranks, from the environment of another process.
bool rank_info_read(struct rank_info *rank_info, const struct buffer *environment);
