// Every eighth step rebuilds the neighbour lists from nothing, on all ranks.
// kind: slow_steps
// names: rebuild_lists
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void pair_forces(void)
{
    burn(10);
}
NAMED void rebuild_lists(void)
{
    burn(90);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 1; step <= 80; step++) {
        if (step % 8 == 0 && !IS_FIXED)
            rebuild_lists();
        pair_forces();
        reduce_all();
    }
    MPI_Finalize();
}
