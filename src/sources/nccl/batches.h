// A *batch* is what one communicator is asked in one group, and so what one kernel does. Batches
// are kept in a ring, from their launch until the device has reported it.
#pragma once
#include "sources/nccl/communicators.h"

// Consecutive ones.
struct batch_run {
    uint64_t first, count;
};

// Counts the calls as entered.
struct batch_run batches_make(const struct nccl_call *calls, size_t count);
void batches_withdraw(struct batch_run run);
// What this thread launches is for these, and so is what the threads launch that it starts: without
// blocking, NCCL starts one for each group. An empty run ends that.
void batches_expect_launches(struct batch_run run);
