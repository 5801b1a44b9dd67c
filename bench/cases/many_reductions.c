// Each value has a reduction of its own.
// kind: communication
// names: sum_columns
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

enum { COLUMNS = 20000 };
static double values[COLUMNS], sums[COLUMNS];

NAMED void project(void)
{
    burn(12);
}

NAMED void sum_columns(int at_once)
{
    for (int i = 0; i < COLUMNS; i += at_once)
        MPI_Allreduce(values + i, sums + i, at_once, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 50; step++) {
        project();
        sum_columns(IS_FIXED ? COLUMNS : 1);
    }
    MPI_Finalize();
}
