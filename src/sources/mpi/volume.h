// How many bytes a call sends and receives, going by its counts and types.
#pragma once
#include "sources/mpi/groups.h"

struct volume {
    uint64_t sent, received;
};

// Only after the call has succeeded. It reads only the arguments that count on this rank.
struct volume call_volume(const struct mpi_call *call);
