// Rank 1 faults, while rank 0 waits for it.
#include <mpi.h>
#include <stddef.h>

#include "work.h"

static int *volatile nowhere;

static APART void store_cell(void)
{
    *nowhere = 1;
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        store_cell();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
