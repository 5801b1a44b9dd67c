// Each rank receives before it works, so only one works at a time.
// kind: serialized_ranks
// names: sweep
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 4 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void sweep(void)
{
    nap(20);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0, edge = 0; step < 30; step++) {
        if (IS_FIXED)
            sweep();
        if (rank)
            MPI_Recv(&edge, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!IS_FIXED)
            sweep();
        if (rank < ranks - 1)
            MPI_Send(&edge, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
