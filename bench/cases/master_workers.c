// A master is meant to wait. The fault is that it prepares each task slowly, which starves the
// workers. kind: late_rank|serialized_ranks|starved_consumer names: prepare_task build: mpicc -O2
// -g {src} -o {exe} -lm run: mpirun -n 4 {exe}
#include <mpi.h>

#include "planted.h"

NAMED void prepare_task(void)
{
    nap(20);
}
NAMED void run_task(void)
{
    nap(25);
}

int main(int argc, char **argv)
{
    start_mpi();
    int task = 1;
    MPI_Status status;
    for (int left = 120, working = ranks - 1; rank == 0 && working; working -= !task) {
        MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
        if ((task = left-- > 0) && !IS_FIXED)
            prepare_task();
        MPI_Send(&task, 1, MPI_INT, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
    while (rank && task) {
        MPI_Send(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &status);
        if (task)
            run_task();
    }
    MPI_Finalize();
}
