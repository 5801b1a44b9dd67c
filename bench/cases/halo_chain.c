// The last rank is slow, and its delay reaches the others through their neighbours.
// kind: late_rank
// names: [Rr]ank 5; slow_physics
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 6 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void stencil(void)
{
    nap(10);
}
NAMED void slow_physics(void)
{
    nap(30);
}

int main(int argc, char **argv)
{
    start_mpi();
    int left = rank ? rank - 1 : MPI_PROC_NULL, right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL,
        out = 0, in;
    for (int step = 0; step < 60; step++) {
        stencil();
        if (rank == 5 && !IS_FIXED)
            slow_physics();
        MPI_Sendrecv(&out, 1, MPI_INT, right, 0, &in, 1, MPI_INT, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv(&out, 1, MPI_INT, left, 0, &in, 1, MPI_INT, right, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
