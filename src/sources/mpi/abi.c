#include "sources/mpi/abi.h"

#define STANDARD_ABI_MAJOR 1
#define STANDARD_BYTE 0x247 // MPI_BYTE

// Each family has a function that the others lack. These two are in its mpi.h, so they will stay.
// Open MPI 6 has all but its bindings in another library.
LOCATE(OMPI_C_MPI_COMM_DUP_FN, .modules = "libmpi\0libopen_mpi\0", .wanted = &agent.options.mpi);
LOCATE(MPIR_Dup_fn, IN_MPI);

mpi_handle PMPI_Comm_f2c(int number);
int PMPI_Comm_c2f(mpi_handle communicator);
int PMPI_Initialized(int *flag);
int PMPI_Finalized(int *flag);
int PMPI_Query_thread(int *level);
int PMPI_Type_size_x(mpi_handle type, int64_t *bytes);
int PMPI_Abi_get_version(int *major, int *minor);
int PMPI_Get_count_c(const void *status, mpi_handle type, int64_t *count);
int PMPI_Test_cancelled(const void *status, int *flag);
LOCATE(PMPI_Abi_get_version, IN_MPI);
LOCATE(PMPI_Get_count_c, IN_MPI);
LOCATE(PMPI_Test_cancelled, IN_MPI);
LOCATE(PMPI_Comm_f2c, IN_MPI);
LOCATE(PMPI_Comm_c2f, IN_MPI);
SOLE_COPY(PMPI_Initialized, IN_MPI);
LOCATE(PMPI_Finalized, IN_MPI);
LOCATE(PMPI_Query_thread, IN_MPI);
LOCATE(PMPI_Type_size_x, IN_MPI);

struct open_mpi_status {
    int source, tag, error, cancelled;
    uint64_t bytes;
};

struct mpich_status {
    uint32_t bytes_low, bytes_high_and_cancelled;
    int source, tag, error;
};

struct standard_status {
    int source, tag, error;
    int private[5]; // each implementation has its own use for these
};

struct mpi_abi mpi_abi;

bool mpi_is_initialized(void)
{
    int began = 0, ended = 0;
    if (ORIGINAL(PMPI_Initialized) && ORIGINAL(PMPI_Finalized)) {
        ORIGINAL(PMPI_Initialized)(&began);
        ORIGINAL(PMPI_Finalized)(&ended);
    }
    return began && !ended;
}

bool mpi_is_multithreaded(void)
{
    int level = INT32_MAX;
    if (ORIGINAL(PMPI_Query_thread))
        ORIGINAL(PMPI_Query_thread)(&level);
    return level > mpi_abi.serialized_threads;
}

// A library of MPI 5 with an ABI of its own has this function too, and gives -1.
static bool has_standard_abi(void)
{
    int major = -1, minor;
    if (ORIGINAL(PMPI_Abi_get_version))
        ORIGINAL(PMPI_Abi_get_version)(&major, &minor);
    return major == STANDARD_ABI_MAJOR && ORIGINAL(PMPI_Get_count_c) &&
           ORIGINAL(PMPI_Test_cancelled);
}

bool mpi_abi_find(void)
{
    if (!ORIGINAL(PMPI_Type_size_x))
        return false;
    if (has_standard_abi())
        mpi_abi = (struct mpi_abi){.family = FAMILY_STANDARD,
                                   .handle_mask = UINT64_MAX,
                                   .handle_bytes = sizeof(void *),
                                   .status_bytes = sizeof(struct standard_status),
                                   .any_source = -1,
                                   .no_process = -3,
                                   .root_of_other_side = -4,
                                   .cartesian = 211,
                                   .graph = 212,
                                   .serialized_threads = 2048,
                                   .ignored_status = 0,
                                   .in_place = 1,
                                   .world = 0x101,
                                   .self = 0x102,
                                   .null_communicator = 0x100};
    // Open MPI's constants are addresses, which the program may have moved by a copy relocation.
    // Their Fortran numbers are fixed.
    else if (hook_OMPI_C_MPI_COMM_DUP_FN.address && ORIGINAL(PMPI_Comm_f2c))
        mpi_abi = (struct mpi_abi){.family = FAMILY_OPEN_MPI,
                                   .handle_mask = UINT64_MAX,
                                   .handle_bytes = sizeof(void *),
                                   .status_bytes = sizeof(struct open_mpi_status),
                                   .any_source = -1,
                                   .no_process = -2,
                                   .root_of_other_side = -4,
                                   .cartesian = 1,
                                   .graph = 2,
                                   .serialized_threads = 2,
                                   .ignored_status = 0,
                                   .in_place = 1,
                                   .world = ORIGINAL(PMPI_Comm_f2c)(0),
                                   .self = ORIGINAL(PMPI_Comm_f2c)(1),
                                   .null_communicator = ORIGINAL(PMPI_Comm_f2c)(2)};
    else if (hook_MPIR_Dup_fn.address)
        mpi_abi = (struct mpi_abi){.family = FAMILY_MPICH,
                                   .handle_mask = UINT32_MAX,
                                   .handle_bytes = sizeof(int),
                                   .status_bytes = sizeof(struct mpich_status),
                                   .any_source = -2,
                                   .no_process = -1,
                                   .root_of_other_side = -3,
                                   .cartesian = 2,
                                   .graph = 1,
                                   .serialized_threads = 2,
                                   .ignored_status = 1,
                                   .in_place = -1,
                                   .world = 0x44000000,
                                   .self = 0x44000001,
                                   .null_communicator = 0x04000000};
    return mpi_abi.handle_bytes;
}

static struct mpi_status standard_status_read(const struct standard_status *status)
{
    int64_t bytes = 0;
    int cancelled = 0;
    ORIGINAL(PMPI_Test_cancelled)(status, &cancelled);
    if (!cancelled)
        ORIGINAL(PMPI_Get_count_c)(status, STANDARD_BYTE, &bytes);
    return (struct mpi_status){.source = status->source,
                               .tag = status->tag,
                               .bytes = (uint64_t)MAX(bytes, 0),
                               .cancelled = cancelled};
}

struct mpi_status mpi_status_at(long statuses, size_t index)
{
    if (mpi_abi.family == FAMILY_STANDARD)
        return standard_status_read((const struct standard_status *)statuses + index);
    if (mpi_abi.family == FAMILY_OPEN_MPI) {
        const struct open_mpi_status *status = (const struct open_mpi_status *)statuses + index;
        return (struct mpi_status){.source = status->source,
                                   .tag = status->tag,
                                   .bytes = status->bytes,
                                   .cancelled = status->cancelled};
    }
    const struct mpich_status *status = (const struct mpich_status *)statuses + index;
    return (struct mpi_status){.source = status->source,
                               .tag = status->tag,
                               .bytes = (uint64_t)(status->bytes_high_and_cancelled >> 1) << 32 |
                                        status->bytes_low,
                               .cancelled = status->bytes_high_and_cancelled & 1};
}

uint32_t mpi_communicator_number(mpi_handle communicator)
{
    return mpi_abi.family == FAMILY_OPEN_MPI && ORIGINAL(PMPI_Comm_c2f)
               ? (uint32_t)ORIGINAL(PMPI_Comm_c2f)(communicator)
               : communicator == mpi_abi.world;
}

uint64_t mpi_type_bytes(mpi_handle type)
{
    int64_t bytes = 0;
    ORIGINAL(PMPI_Type_size_x)(type, &bytes);
    return (uint64_t)MAX(bytes, 0);
}
