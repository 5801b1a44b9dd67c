// An iteration that should stop when all ranks have converged. Unless --fixed is given, each rank
// decides by its own error, so one leaves the loop early and the job hangs.
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define TOLERANCE 1e-6

static __attribute__((noinline)) int solve(double error, bool is_fixed)
{
    int steps = 0;
    for (double largest = error; (is_fixed ? largest : error) > TOLERANCE; steps++) {
        error /= 2;
        MPI_Allreduce(&error, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    return steps;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int steps = solve(1 + 10 * rank, argc > 1 && strcmp(argv[1], "--fixed") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("converged in %d steps\n", steps);
    MPI_Finalize();
    return 0;
}
