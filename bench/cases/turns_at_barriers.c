// Ranks pass a token, so that they write their output one at a time.
// kind: serialized_ranks
// names: format_output
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 4 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void integrate(void)
{
    nap(15);
}
NAMED void format_output(void)
{
    nap(15);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0; step < 20; step++) {
        integrate();
        for (int turn = 0; turn < ranks; turn++) {
            if (IS_FIXED ? turn == 0 : turn == rank)
                format_output();
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    MPI_Finalize();
}
