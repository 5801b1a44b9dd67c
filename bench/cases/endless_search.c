// One rank's search never ends, and the other waits for its halo.
// kind: hang
// names: [Rr]ank 1; find_cell; MPI_Waitall
// cancel: 5
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void find_cell(volatile bool is_lost)
{
    do
        burn(80);
    while (is_lost);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 10; step++) {
        int in, out = step;
        MPI_Request requests[2];
        find_cell(step == 6 && rank == 1 && !IS_FIXED);
        MPI_Irecv(&in, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&out, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Finalize();
}
