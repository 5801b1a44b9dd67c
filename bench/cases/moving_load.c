// Rank 0 has the load in the first half and rank 1 in the second, so their totals are equal.
// kind: rank_imbalance
// names: push_particles
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void push_particles(double ms)
{
    burn(ms);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 50; step++) {
        push_particles(IS_FIXED ? 22 : step / 25 == rank ? 40 : 4);
        reduce_all();
    }
    MPI_Finalize();
}
