// Tallies the bytes to and from each rank, so that the matrix is exact where slices are missing.
#pragma once
#include "sources/mpi/transfers.h"

void traffic_begin(void);
// Only a one-sided transfer counts what it receives: a message counts at its sender.
void traffic_add(const struct mpi_call *call, struct group *group, int partner, int tag,
                 struct volume volume);

// For the call's slice, or else for its tally.
static ALWAYS_INLINE void call_count_volume(struct mpi_call *call, struct volume volume)
{
    call->sent_bytes += volume.sent;
    call->received_bytes += volume.received;
    if (call->recorded)
        call_add_volume(call, volume);
}
