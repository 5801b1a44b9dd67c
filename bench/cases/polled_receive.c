// Rank 1 waits by calling MPI_Test in a loop.
// kind: late_rank
// names: [Rr]ank 0; build_mesh
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void solve(void)
{
    burn(15);
}
NAMED void build_mesh(void)
{
    burn(30);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        int mesh = 0, done = 0;
        MPI_Request request;
        solve();
        if (rank == 0 && !IS_FIXED)
            build_mesh();
        if (rank == 0)
            MPI_Isend(&mesh, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(&mesh, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        while (!done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
