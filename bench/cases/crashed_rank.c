// One rank dies, and the launcher ends the other.
// kind: crash
// names: [Rr]ank 1; SIGSEGV; store_cell
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

int cell, *volatile cells;

NAMED void store_cell(void)
{
    *cells = 1;
}

int main(int argc, char **argv)
{
    start_mpi();
    burn(600);
    cells = rank == 1 && !IS_FIXED ? NULL : &cell;
    store_cell();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
