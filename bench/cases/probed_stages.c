// A worker is waited for through MPI_Iprobe, and is itself held up by a third rank.
// kind: late_rank|serialized_ranks|starved_consumer
// names: [Rr]ank 2; read_sensor
// gain: yes
// build: mpicc -O2 -g {src} -o {exe} -lm
// run: mpirun -n 3 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void read_sensor(double ms)
{
    nap(ms);
}
NAMED void filter(void)
{
    nap(8);
}
NAMED void draw(void)
{
    nap(8);
}

int main(int argc, char **argv)
{
    start_mpi();
    for (int step = 0, value = 0; step < 60; step++) {
        for (int found = rank == 2; !found;)
            MPI_Iprobe(rank + 1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        if (rank < 2)
            MPI_Recv(&value, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        rank == 2 ? read_sensor(IS_FIXED ? 8 : 28) : rank == 1 ? filter() : draw();
        if (rank)
            MPI_Send(&value, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
