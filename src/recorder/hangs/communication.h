// Adds to a snapshot what MPI, torch.distributed and NCCL have published; see
// wire/sources/communication.h and capture/snapshot/sources.h.
#pragma once
#include "capture/snapshot/sources.h"
#include "recorder/process/process.h"

struct wire_names;

// The process's threads are those from `first_thread` to the snapshot's end. One that is in such a
// call gets that as its wait.
void communication_add_process(struct sink *out, struct wire_names *names, struct process *process,
                               struct snapshot *snapshot, size_t first_thread);
// After all processes.
void communication_add_gone_ranks(struct snapshot *snapshot);
