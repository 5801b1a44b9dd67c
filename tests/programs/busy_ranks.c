// Two ranks exchange rounds of messages as fast as they can. A message's size tells it from its
// neighbours. Then each polls for one that never comes.
#include <mpi.h>

#define ROUNDS 400
#define MESSAGES 200
#define POLLS 100000

int main(int count, char **words)
{
    static char out[MESSAGES], in[MESSAGES][MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    int rank, found;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Irecv(in[i], MESSAGES, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, &requests[2 * i]);
            MPI_Isend(out, 1 + (round + i) % MESSAGES, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                      &requests[2 * i + 1]);
        }
        MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < POLLS; i++)
        MPI_Iprobe(0, 1, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
