// A rank that has converged leaves the loop alone.
// kind: deadlock
// names: [Rr]ank 1 never entered MPI_Allreduce no. 9; reduce_all
// cancel: 5
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void iterate(int steps)
{
    for (int step = 0; step < steps; step++) {
        burn(80);
        reduce_all();
    }
}

int main(int argc, char **argv)
{
    start_mpi();
    iterate(rank == 1 && !IS_FIXED ? 8 : 10);
    MPI_Finalize();
}
