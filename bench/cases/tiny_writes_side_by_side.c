// Both ranks write 16 bytes at a time, at the same time; that time counts once.
// kind: tiny_writes
// names: dump_cells
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 2 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void solve(void)
{
    burn(800);
}

NAMED void dump_cells(bool buffered)
{
    char name[32], cell[16] = {0};
    snprintf(name, sizeof name, "cells.%d", rank);
    FILE *file = fopen(name, "w");
    if (!buffered)
        setbuf(file, NULL);
    for (int i = 0; i < 600000; i++)
        fwrite(cell, sizeof cell, 1, file);
    fclose(file);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    start_mpi();
    solve();
    dump_cells(IS_FIXED);
    MPI_Finalize();
}
