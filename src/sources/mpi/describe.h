// Follows what a call does to groups, channels and requests, and adds that to its arguments.
#pragma once
#include "sources/mpi/requests.h"

// What is kept between the two halves of a call.
struct progress {
    struct transfer transfer;
    long requests;
    mpi_handle group_handle;
    uint64_t start_ticks;
    uint64_t status[4]; // in place of one that the program ignores
};

// Both need the lock of the tables. The second is for a call that has succeeded.
void describe_before(struct mpi_call *call, struct progress *progress);
void describe_after(struct mpi_call *call, struct progress *progress);
