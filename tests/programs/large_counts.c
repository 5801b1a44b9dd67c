// Two ranks use the large counts of MPI 4, and the constants in which the ABIs differ.
#define _GNU_SOURCE
#include <mpi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define PIECE_BYTES (4 << 20)
#define LARGE (((MPI_Count)1 << 32) + 8)

// All of its pieces are the same memory.
static char *large_buffer(void)
{
    int piece = memfd_create("piece", 0);
    char *buffer = mmap(NULL, LARGE + PIECE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ftruncate(piece, PIECE_BYTES) < 0)
        abort();
    for (MPI_Count at = 0; at < LARGE; at += PIECE_BYTES)
        if (mmap(buffer + at, PIECE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, piece,
                 0) == MAP_FAILED)
            abort();
    return buffer;
}

int main(void)
{
    int rank, in[16], out[16] = {0};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 0) {
        MPI_Send_c(large_buffer(), LARGE, MPI_BYTE, 1, 0, WORLD);
        MPI_Send(out, 5, MPI_INT, 1, 5, WORLD);
    } else {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Recv_c(large_buffer(), LARGE, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv_c(out, 16, MPI_INT, 0, 9, WORLD, &requests[0]);
        MPI_Irecv_c(in, 16, MPI_INT, 0, MPI_ANY_TAG, WORLD, &requests[1]);
        MPI_Cancel(&requests[0]);
        MPI_Waitall(2, requests, statuses); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    }
    const MPI_Count sent[] = {1, 2}, received[] = {rank + 1, rank + 1};
    const MPI_Aint places[] = {0, 4};
    MPI_Alltoallv_c(out, sent, places, MPI_INT, in, received, places, MPI_INT, WORLD);
    MPI_Comm both;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 7, &both);
    MPI_Bcast_c(out, 7, MPI_INT, rank ? 0 : MPI_ROOT, both);
    return MPI_Finalize();
}
