// A different rank draws the long straw in each step.
// kind: rank_imbalance
// names: trace_rays
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 4 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void trace_rays(double ms)
{
    nap(ms);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        trace_rays(IS_FIXED ? 15 : (step * 7 + step / 3) % ranks == rank ? 42 : 6);
        reduce_all();
    }
    MPI_Finalize();
}
