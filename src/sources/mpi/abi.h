// What differs between Open MPI, the MPICH family and the standard ABI of MPI 5, and the calls that
// we make to MPI ourselves.
#pragma once
#include "sources/mpi/call.h"

// A pointer, but in MPICH an int for all except files.
typedef uint64_t mpi_handle;

#define IN_MPI .modules = "libmpi\0", .wanted = &agent.options.mpi
#define MPI_ANY_TAG (-1) // as call_receive_tag gives it

enum mpi_family { FAMILY_OPEN_MPI, FAMILY_MPICH, FAMILY_STANDARD };

struct mpi_abi {
    enum mpi_family family;
    uint64_t handle_mask;
    size_t handle_bytes, status_bytes; // 0 until MPI is initialized, or if it is of no known family
    int any_source, no_process, root_of_other_side, cartesian, graph, serialized_threads;
    long ignored_status, in_place;
    mpi_handle world, self, null_communicator;
};

extern __attribute__((visibility("hidden"))) struct mpi_abi mpi_abi;
extern __attribute__((visibility("hidden"))) struct hook *const mpi_hooks[MPI_FUNCTION_COUNT];

// Once MPI is initialized. False if it is of no known family.
bool mpi_abi_find(void);
bool mpi_is_initialized(void);
bool mpi_is_multithreaded(void);

#define MPI_ASK(name, a, b, c, d, e)                                                  \
    ((long (*)(long, long, long, long, long))mpi_hooks[MPI_NUMBER_##name]->original)( \
        (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

static inline mpi_handle handle_in(long word)
{
    return (uint64_t)word & mpi_abi.handle_mask;
}

static inline mpi_handle handle_at(long array, size_t index)
{
    return mpi_abi.handle_bytes == sizeof(uint32_t) ? ((const uint32_t *)array)[index]
                                                    : ((const uint64_t *)array)[index];
}

// The ABIs differ in their wildcard, but it is the only negative tag that any of them accepts.
static inline int call_receive_tag(const struct mpi_call *call)
{
    return MAX(call_int(call, 'h'), MPI_ANY_TAG);
}

struct mpi_status {
    int source, tag;
    uint64_t bytes;
    bool cancelled;
};

struct mpi_status mpi_status_at(long statuses, size_t index);
// A number that all members mostly have alike. Only Open MPI's own ABI has one. Elsewhere
// it tells only MPI_COMM_WORLD from its copies.
uint32_t mpi_communicator_number(mpi_handle communicator);
// Only for a type that MPI has just accepted: a bad one would end the program.
uint64_t mpi_type_bytes(mpi_handle type);
