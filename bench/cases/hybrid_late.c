// One rank's threads wait for its serial part, and the other rank waits for it.
// kind: late_rank|serial_section
// names: [Rr]ank 1; sort_particles
// gain: yes
// allow: oversubscription
// build: mpicc -fopenmp -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 --bind-to none -x OMP_WAIT_POLICY=passive {exe}
#include <mpi.h>

#include "planted.h"

NAMED void gather_fields(void)
{
    nap(15);
}
NAMED void sort_particles(void)
{
    burn(25);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        if (rank == 1 && !IS_FIXED)
            sort_particles();
#pragma omp parallel num_threads(2)
        gather_fields();
        reduce_all();
    }
    MPI_Finalize();
}
