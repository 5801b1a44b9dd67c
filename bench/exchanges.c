// Two ranks exchange so many numbers. Rank 0 prints when it has ended.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    int rank, in;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long i = atol(words[1]); i > 0; i--)
        MPI_Sendrecv(&rank, 1, MPI_INT, !rank, 0, &in, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    MPI_Finalize();
    if (!rank)
        fputs("ended\n", stderr);
    return 0;
}
