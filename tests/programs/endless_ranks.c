// Steps until the file "stop" exists. Rank 1 is the slow one. With "hang" the ranks then wait for a
// message that never comes, and with "deaf" they ignore SIGTERM too.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) void slow_part(void)
{
    usleep(20000);
}

static __attribute__((noinline)) void await_nothing(int from)
{
    int word;
    MPI_Recv(&word, 1, MPI_INT, from, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("got %d\n", word);
}

int main(int count, char **arguments)
{
    int rank, ranks, stops = 0;
    MPI_Comm copy;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (count > 1 && strcmp(arguments[1], "deaf") == 0)
        signal(SIGTERM, SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank) {
        puts("ready");
        fflush(stdout);
    }
    if (count > 1)
        await_nothing((rank + 1) % ranks);
    while (!stops) {
        int word = 0, sees_file = access("stop", F_OK) == 0;
        if (rank == 1) {
            slow_part();
            MPI_Send(&word, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
            slow_part();
        } else if (!rank) {
            MPI_Recv(&word, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Allreduce(&sees_file, &stops, 1, MPI_INT, MPI_MAX, copy);
    }
    MPI_Finalize();
}
