// Reads from the slices of one thread's MPI calls which of OTF2's records belong in each. A call
// tells much only at its end, and a receive only when it is complete, so this takes a walk of its
// own before the one that writes.
#pragma once
#include "export/event_walk.h"
#include "export/otf2/library.h"

// In their order within a call.
enum otf2_record_kind {
    MPI_RECORD_SITE, // its id is the call's stack
    MPI_RECORD_POST,
    MPI_RECORD_SEND,
    MPI_RECORD_START_SEND,
    MPI_RECORD_JOIN,
    MPI_RECORD_START_JOIN,
    // These are at the call's end.
    MPI_RECORD_RECEIVE,
    MPI_RECORD_END_RECEIVE,
    MPI_RECORD_END_SEND,
    MPI_RECORD_LEAVE,
    MPI_RECORD_END_JOIN,
};

struct otf2_record {
    uint64_t call;         // the number of its slice
    uint64_t order;        // among those of its kind in that call
    uint64_t id;           // of the message or collective
    uint64_t communicator; // 0 for MPI_COMM_WORLD, and if it is not known
    uint64_t sent_bytes, received_bytes;
    uint32_t peer; // a rank of MPI_COMM_WORLD. Of a collective its root, or UINT32_MAX
    uint32_t tag, members;
    uint8_t kind;
    OTF2_CollectiveOp operation;
};

struct otf2_mpi_calls {
    VEC(struct otf2_record) records;
    VEC(struct otf2_record) started; // collectives
    struct map sends, joins;         // that are open: their indices there, from 1
    VEC(struct posting_call) postings;
};

bool otf2_is_mpi(const struct catalog *catalog, uint32_t function);
OTF2_RegionRole otf2_mpi_role(const char *name);

void otf2_mpi_calls_take(struct otf2_mpi_calls *calls, const struct catalog *catalog,
                         const struct walked_slice *slice, struct bytes arguments);
// Sorts the records, and frees all else.
void otf2_mpi_calls_end(struct otf2_mpi_calls *calls);
