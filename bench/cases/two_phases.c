// Each step has two phases, and a different rank is late in each.
// kind: late_rank|rank_imbalance
// names: chemistry|pack_restart
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void chemistry(double ms)
{
    burn(ms);
}
NAMED void pack_restart(double ms)
{
    burn(ms);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        chemistry(IS_FIXED ? 10 : rank == 0 ? 20 : 0);
        reduce_all();
        pack_restart(IS_FIXED ? 10 : rank == 1 ? 20 : 0);
        reduce_all();
    }
    MPI_Finalize();
}
