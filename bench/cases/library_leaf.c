// The late rank's time is inside libm; the user can only change the caller.
// kind: late_rank
// names: [Rr]ank 1; radiation
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

double sin(double);
volatile double angle = 1;

NAMED void advect(void)
{
    burn(15);
}

NAMED void radiation(void)
{
    for (double end = cpu_ms() + 30; cpu_ms() < end;)
        for (int i = 0; i < 20000; i++)
            angle = sin(angle) + 0.5;
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 40; step++) {
        advect();
        if (rank == 1 && !IS_FIXED)
            radiation();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
