// NCCL's interface as its nccl.h declares it. Like the real calls, these return at once.
// With PROGRAM defined: a job of two processes, of which the second stops early.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef struct ncclComm {
    int size, rank;
} * ncclComm_t;

int ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank);
int ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, void *config);
int ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, int datatype, int op,
                  ncclComm_t comm, void *stream);
int ncclRecv(void *recvbuff, size_t count, int datatype, int peer, ncclComm_t comm, void *stream);

#ifndef PROGRAM
// NOLINTBEGIN(misc-unused-parameters): nothing is sent
static volatile size_t queued;

int ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    *comm = malloc(sizeof **comm);
    **comm = (struct ncclComm){.size = nranks, .rank = rank};
    return commId.internal[0] == 'a' && commId.internal[127] == 'z' ? 0 : 4;
}

int ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, void *config)
{
    *newcomm = malloc(sizeof **newcomm);
    **newcomm = *comm;
    return 0;
}

int ncclCommCount(ncclComm_t comm, int *count)
{
    *count = comm->size;
    return 0;
}

int ncclCommUserRank(ncclComm_t comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

int ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, int datatype, int op,
                  ncclComm_t comm, void *stream)
{
    queued += count;
    return 0;
}

int ncclRecv(void *recvbuff, size_t count, int datatype, int peer, ncclComm_t comm, void *stream)
{
    queued += count;
    return 0;
}
// NOLINTEND(misc-unused-parameters)
#else
__attribute__((noinline)) static void load_batch(void)
{
    pause();
    exit(1);
}

int main(int argc, char **argv)
{
    int rank = !fork(), receives = !strcmp(argv[1], "receive");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ncclUniqueId id = {.internal = {[0] = 'a', [127] = 'z'}};
    ncclComm_t world, half;
    if (ncclCommInitRank(&world, 2, id, rank) || ncclCommSplit(world, 0, rank, &half, NULL))
        return 1;
    for (int step = 1; step <= 6; step++) {
        if (rank && step == 5)
            load_batch();
        if (receives && step == 5)
            ncclRecv(NULL, 8, 7, 1, world, NULL);
        else if (!receives || step < 5)
            ncclAllReduce(NULL, NULL, 100, 7, 0, half, NULL);
    }
    // As it would wait for its stream.
    for (;;)
        usleep(1000);
}
#endif
