// Jobs of NCCL or RCCL. Usage: nccl_scenes SCENE RANKS
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../stand_ins/nccl.h"

#define COUNT 1000
#define DATA NULL, NULL, COUNT, ncclFloat

static int rank, size;
static ncclUniqueId id;
static ncclComm_t world;
static void *stream, *other_stream;

static void compute(const char *kernel)
{
    struct dimensions one = {1, 1, 1};
    GPU(LaunchKernel)(kernel, one, one, NULL, 0, stream);
}

static void reduce(ncclComm_t comm, size_t count, void *on)
{
    ncclAllReduce(NULL, NULL, count, ncclFloat, 0, comm, on);
}

static void shapes(void)
{
    reduce(world, COUNT, stream);
    ncclAllGather(DATA, world, stream);
    ncclReduceScatter(DATA, 0, world, stream);
    ncclAlltoAll(DATA, world, stream);
    ncclReduce(DATA, 0, 1, world, stream);
    ncclBroadcast(DATA, 1, world, stream);
    ncclBcast(NULL, COUNT, ncclDouble, 1, world, stream);
    ncclGather(DATA, 1, world, stream);
    ncclScatter(DATA, 1, world, stream);
    ncclGroupStart();
    ncclSend(NULL, COUNT, ncclFloat, (rank + 1) % size, world, stream);
    ncclRecv(NULL, COUNT, ncclFloat, (rank + size - 1) % size, world, stream);
    ncclGroupEnd();
}

static void groups(void)
{
    ncclGroupStart();
    reduce(world, 10, stream);
    ncclGroupStart();
    reduce(world, 20, stream);
    ncclGroupEnd();
    compute("between");
    ncclAllGather(NULL, NULL, 5, ncclFloat, world, stream);
    ncclGroupEnd();
    // Only one rank makes these mistakes, so the numbers must not count them.
    if (rank) {
        ncclGroupStart();
        reduce(world, 30, stream);
        ncclBroadcast(DATA, size, world, stream);
        printf("%d\n", ncclGroupEnd());
        printf("%d\n", ncclBroadcast(DATA, size, world, stream));
    }
    reduce(world, 0, stream);
    ncclGroupStart();
    for (int i = 0; i < 10; i++) // more than one kernel holds
        reduce(world, 100, stream);
    ncclGroupEnd();
}

static void await(ncclComm_t comm)
{
    for (int state; !ncclCommGetAsyncError(comm, &state) && state == ncclInProgress;)
        usleep(100);
}

// The first three ranks make one communicator, and the last is alone in another.
static void split(void)
{
    static ncclComm_t part;
    ncclCommSplit(world, rank / 3, rank, &part, NULL);
    await(world);
    await(part);
    ncclGroupStart();
    reduce(world, 400, stream);
    reduce(part, 300, other_stream);
    ncclGroupEnd();
    await(world);
    await(part);
}

// With NCCL_COMM_ID, all communicators have the same id.
static void twins(void)
{
    ncclComm_t twin;
    ncclCommInitRank(&twin, size, id, rank);
    reduce(world, 100, stream);
    reduce(twin, 200, stream);
}

static void devices(void)
{
    ncclComm_t members[2];
    ncclCommInitAll(members, 2, NULL);
    ncclGroupStart();
    for (int i = 0; i < 2; i++)
        reduce(members[i], COUNT, NULL);
    ncclGroupEnd();
    for (int i = 0; i < 2; i++) {
        GPU(SetDevice)(i);
        GPU(DeviceSynchronize)();
        ncclCommDestroy(members[i]);
    }
}

static void *capture(void)
{
    void *captured, *executable;
    GPU(StreamBeginCapture)(stream, 0);
    compute("forward");
    reduce(world, 10, stream);
    compute("backward");
    ncclAllGather(NULL, NULL, 20, ncclFloat, world, stream);
    GPU(StreamEndCapture)(stream, &captured);
    GPU(GraphInstantiate)(&executable, captured, NULL, NULL, 0);
    GPU(GraphDestroy)(captured);
    return executable;
}

static void graph(void)
{
    void *executable = capture();
    GPU(GraphLaunch)(executable, stream);
    reduce(world, 30, stream);
    GPU(GraphLaunch)(executable, stream);
}

// The last rank begins its slow kernel only when the other's collective has been launched.
static void late(void)
{
    for (int step = 1; step <= 3; step++) {
        while (rank && !pretended_has_arrived(world, 0))
            usleep(200);
        compute(rank ? "slow" : "quick");
        reduce(world, 1000000, stream);
        GPU(DeviceSynchronize)();
    }
}

__attribute__((noinline)) static void load_batch(void)
{
    pause();
    exit(1);
}

// The second rank stops before the fifth step. The other goes on to wait for its stream.
static void get_stuck(const char *how)
{
    void *executable = strcmp(how, "graph") == 0 ? capture() : NULL;
    ncclComm_t child;
    ncclCommSplit(world, 0, rank, &child, NULL);
    for (int step = 1; step <= 6; step++) {
        if (rank && step == 5)
            load_batch();
        if (executable)
            GPU(GraphLaunch)(executable, stream);
        else if (strcmp(how, "reduce") == 0 || step < 5)
            reduce(child, 100, stream);
        else if (step == 5)
            ncclRecv(NULL, 8, ncclFloat, 1, world, stream);
    }
    for (;;)
        usleep(1000);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"shapes", shapes}, {"groups", groups},   {"split", split}, {"twins", twins},
                  {"graph", graph},   {"devices", devices}, {"late", late}};
    const char *scene = words[1], *option = count > 3 ? words[3] : "";
    size = (int)strtol(words[2], NULL, 10);
    ncclGetUniqueId(&id);
    for (rank = size - 1; rank && fork();)
        rank--;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    GPU(StreamCreate)(&stream);
    GPU(StreamCreate)(&other_stream);
    if (strcmp(option, "nonblocking") == 0)
        ncclCommInitRankConfig(&world, size, id, rank, &(ncclConfig_t){.blocking = 0});
    else
        ncclCommInitRank(&world, size, id, rank);
    if (strcmp(scene, "stuck") == 0)
        get_stuck(option);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(scene, scenes[i].name) == 0)
            scenes[i].play();
    GPU(DeviceSynchronize)();
    int status = 0;
    while (wait(&status) > 0 && !status) {
    }
    return status != 0;
}
