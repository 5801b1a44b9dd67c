// The words in which sources, captures and analyses speak of calls that wait for other ranks.
#pragma once
#include "bare/text.h"

enum need_kind { NEED_MESSAGE, NEED_RECEIVER, NEED_COLLECTIVE, NEED_KINDS };

#define PEER_ANY (-1)
#define TAG_ANY (-1)
#define TAG_UNSEEN (-2) // the call began before kymo attached, so it may wait for anything

enum {
    GROUP_QUEUES = 1,     // calls return once they are queued on a GPU, so only the counts tell
    GROUP_IS_CHANNEL = 2, // it stands for the messages from one rank to another
    GROUP_IS_WORLD = 4,
    GROUP_IS_UNCOUNTED = 8, // it was made before kymo attached, so the members' counts differ
    GROUP_SENDS = 16,       // into that channel
    GROUP_OF_PES = 32,      // of OpenSHMEM
};

// Keys on the slices of OpenSHMEM: the identity of a symmetric object on one PE, or of a lock.
#define ARG_WRITES "writes"
#define ARG_WATCHES "watches" // the call waited for a write to it

// Messages of one channel have consecutive identities. This, added to one, says "was received".
#define MESSAGE_RECEIVED (UINT64_C(1) << 63)

// A library may export a function of MPI or OpenSHMEM under its name for profilers too.
static inline const char *mpi_plain_name(const char *name)
{
    return name +
           (text_after(name, "PMPI_") || text_after(name, "pmpi_") || text_after(name, "pshmem_"));
}

// What users see of a communicator's identity.
static inline uint64_t communicator_name(uint64_t id)
{
    return id >> 40;
}

// What the agent tells of a kernel of NCCL or RCCL, as arguments of the device's operation.
//
// One kernel does all that one communicator was asked between ncclGroupStart and ncclGroupEnd. It
// also has ARG_BYTES, ARG_MEMBERS and ARG_NUMBER. If it takes part in a collective it has
// ARG_PATTERN, and then ARG_JOINS with an identity that all members share.
#define SOURCE_NCCL "nccl"

#define ARG_CALL "call"                 // such as ncclAllReduce
#define ARG_CALLS "calls"               // how many the kernel does, if more than one
#define ARG_COMMUNICATOR "communicator" // as a verdict names it; absent if it is not known
#define ARG_RANK "rank"                 // in the communicator
#define ARG_BUS_BYTES "bus_bytes"       // that pass its busiest link, by nccl-tests' formulas
// The identity of a message, for each one. 0 stands for those that have none.
#define ARG_SENDS "sends"
#define ARG_RECEIVES "receives"

#define NCCL_MESSAGES "ncclSend+ncclRecv"
#define NCCL_MIXED_CALLS "(several calls)"

// The library's own kernels, whose names tell them where its calls cannot be seen. The name may be
// mangled.
static inline bool nccl_is_kernel_name(const char *name)
{
    if (text_after(name, "_Z"))
        for (name += 2; *name >= '0' && *name <= '9';)
            name++;
    if (!text_after(name, "nccl") && !text_after(name, "rccl") && !text_after(name, "msccl"))
        return false;
    while (*name && !text_after(name, "Kernel") && !text_after(name, "_kernel"))
        name++;
    return *name;
}
