// The root solves a coarse problem alone, and broadcasts it.
// kind: late_rank
// names: [Rr]ank 0; solve_coarse
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 4 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void smooth_fine(void)
{
    nap(12);
}
NAMED void solve_coarse(void)
{
    burn(25);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        double mine = 1, sum = 0;
        smooth_fine();
        MPI_Reduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
        if (rank == 0 && !IS_FIXED)
            solve_coarse();
        MPI_Bcast(&sum, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
