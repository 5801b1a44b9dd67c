// The transfers that are under way, by their request.
#pragma once
#include "sources/mpi/transfers.h"

// Room for what a call overwrites or was told to leave out, and that we need afterwards.
struct scratch {
    char *memory;
    size_t size;
};

void requests_begin(void);
void requests_add(struct mpi_call *call, mpi_handle request, const struct transfer *transfer);
// For a message that a probe has taken.
void requests_hold_message(mpi_handle message, const struct transfer *transfer);
// A transfer that does nothing, if the message is not known.
struct transfer requests_take_message(mpi_handle message);

// For the calls with the role q. The first may redirect the call's statuses into `scratch`, and
// gives a copy of its requests, or 0 if none of them is known.
long requests_before(struct mpi_call *call, struct scratch *scratch);
void requests_add_needs(const struct mpi_call *call);
void requests_after(struct mpi_call *call, long copy);
