// In a ring with nonblocking exchanges, a rank in the middle has more cells.
// kind: late_rank
// names: [Rr]ank 2; relax_cells
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 5 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void relax_cells(double ms)
{
    nap(ms);
}

int main(int argc, char **argv)
{
    start_mpi();
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks, out = 0, in[2];
    for (int step = 0; step < 40; step++) {
        MPI_Request requests[4];
        MPI_Irecv(&in[0], 1, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(&in[1], 1, MPI_INT, right, 1, MPI_COMM_WORLD, &requests[1]);
        relax_cells(IS_FIXED ? 16 : rank == 2 ? 40 : 10);
        MPI_Isend(&out, 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(&out, 1, MPI_INT, left, 1, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Finalize();
}
