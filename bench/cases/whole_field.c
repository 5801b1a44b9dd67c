// The whole field is sent around in each step, where its edge would do.
// kind: communication
// names: swap_field
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

enum { CELLS = 8 << 20 };
static double mine[CELLS], theirs[CELLS];

NAMED void diffuse(void)
{
    burn(15);
}

NAMED void swap_field(int count)
{
    MPI_Sendrecv(mine, count, MPI_DOUBLE, 1 - rank, 0, theirs, count, MPI_DOUBLE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    start_mpi();
    memset(mine, 1, IS_FIXED ? 8000 : sizeof mine);
    for (int step = 0; step < 50; step++) {
        diffuse();
        swap_field(IS_FIXED ? 1000 : CELLS);
    }
    MPI_Finalize();
}
