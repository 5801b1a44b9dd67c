// Publishes the call that a thread is in; see wire/sources/communication.h.
#pragma once
#include "sources/mpi/polls.h"
#include "sources/mpi/requests.h"

// A loop of polls is published as one call, which waits for any of the things that it polls. Only
// the first polls of each period are looked at, so the others cost one comparison.
struct poll_loop {
    uint64_t period_ticks, period_cpu_ns; // at the period's start
    uint64_t due_ticks;
    uint32_t polls, waits_ended;
};

static ALWAYS_INLINE bool poll_loop_is_due(const struct poll_loop *loop, uint64_t ticks)
{
    return ticks >= loop->due_ticks;
}

// `transfer` is not read if the call has requests.
static ALWAYS_INLINE void mpi_add_needs(struct mpi_call *call, const struct transfer *transfer)
{
    if (call_has(call, 'q'))
        requests_add_needs(call);
    else
        transfer_add_needs(transfer, call->open);
}

static ALWAYS_INLINE void mpi_publish_call(struct mpi_call *call, const struct transfer *transfer)
{
    open_call_end(call->open);
    mpi_add_needs(call, transfer);
    open_call_begin(call->open, call->name, call_has(call, 'i') || call_has(call, 'I'),
                    call->ticks);
}

// After a poll that has failed.
void mpi_publish_poll(struct mpi_call *call, const struct transfer *transfer,
                      struct poll_loop *loop, const struct poll_run *run);
// MPI_Init is the one collective of a group of all ranks.
void mpi_publish_start(struct mpi_call *call);
