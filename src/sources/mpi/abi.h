// What differs between Open MPI and the MPICH family, and the calls that we make to MPI ourselves.
#pragma once
#include "sources/mpi/call.h"

// A pointer in Open MPI. In MPICH an int, but for files.
typedef uint64_t mpi_handle;

#define IN_MPI .modules = "libmpi\0", .wanted = &agent.options.mpi
#define MPI_ANY_TAG (-1)

struct mpi_abi {
    uint64_t handle_mask;
    size_t handle_bytes, status_bytes; // 0 until MPI is initialized, or if it is of neither family
    int any_source, no_process, root_of_other_side, cartesian, graph;
    long ignored_status, in_place;
    mpi_handle world, self, null_communicator;
};

extern __attribute__((visibility("hidden"))) struct mpi_abi mpi_abi;
extern __attribute__((visibility("hidden"))) struct hook *const mpi_hooks[MPI_FUNCTION_COUNT];

// Once MPI is initialized. False if it is of neither family.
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

struct mpi_status {
    int source, tag;
    uint64_t bytes;
    bool cancelled;
};

struct mpi_status mpi_status_at(long statuses, size_t index);
// A number that all members mostly have alike. MPICH's handles differ from rank to rank, so there
// it tells only MPI_COMM_WORLD from its copies.
uint32_t mpi_communicator_number(mpi_handle communicator);
// Only for a type that MPI has just accepted: a bad one would end the program.
uint64_t mpi_type_bytes(mpi_handle type);
