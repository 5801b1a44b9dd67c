// MPI jobs that get stuck, each in the way that its argument names.
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define WORLD MPI_COMM_WORLD

static int rank, ranks;
static const char *path;
pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

NAMED static void reduce_all(MPI_Comm communicator)
{
    double mine = 1, sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, communicator);
}

// Until the test creates the file, or without one for ever.
NAMED static void await_file(void)
{
    while (!path || access(path, F_OK) < 0)
        usleep(path ? 20000 : 1000000000);
}

NAMED static void receive_first(void)
{
    int halo;
    MPI_Recv(&halo, 1, MPI_INT, (rank + 1) % ranks, 7, WORLD, MPI_STATUS_IGNORE); // receives
}

static void *prefetch(void *holds)
{
    pthread_mutex_lock(&cache_lock);
    *(volatile int *)holds = 1;
    await_file();
    pthread_mutex_unlock(&cache_lock);
    return NULL;
}

NAMED static void load_shard(void)
{
    pthread_mutex_lock(&cache_lock); // loads
    pthread_mutex_unlock(&cache_lock);
}

static void lock_in_one_rank(void)
{
    static volatile int holds;
    for (int step = 1; step <= 5; step++) {
        if (step == 4 && rank == 1) {
            pthread_t thread;
            pthread_create(&thread, NULL, prefetch, (void *)&holds);
            pthread_setname_np(thread, "prefetch");
            while (!holds)
                usleep(1000);
            load_shard();
        }
        reduce_all(WORLD);
    }
}

static void skip_collective(void)
{
    for (int step = 0; step < (rank == 1 ? 2 : 3); step++)
        reduce_all(WORLD);
}

static void mismatch(void)
{
    MPI_Comm copy;
    int value = 0;
    MPI_Comm_dup(WORLD, &copy);
    reduce_all(copy);
    MPI_Bcast(&value, 1, MPI_INT, (rank + 1) % ranks, copy);
}

// Those beside the last rank have had all their other messages, and the rest are steps ahead.
static void halo(void)
{
    for (int step = 0; step < 10; step++) {
        int in[2], out = 0, count = 0;
        MPI_Request requests[4];
        if (step == 3 && rank == ranks - 1)
            await_file();
        for (int peer = rank - 1; peer <= rank + 1; peer += 2) {
            if (peer < 0 || peer == ranks)
                continue;
            MPI_Irecv(&in[peer > rank], 1, MPI_INT, peer, 5, WORLD, &requests[count++]);
            MPI_Isend(&out, 1, MPI_INT, peer, 5, WORLD, &requests[count++]);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
}

static void poll_for_each_other(void)
{
    int done = 0, value;
    MPI_Request request;
    if (!rank)
        MPI_Irecv(&value, 1, MPI_INT, 1, 3, WORLD, &request);
    while (!done && !rank)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    while (!done) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &done, MPI_STATUS_IGNORE);
        usleep(5000);
    }
}

static void barrier_without_blocking(void)
{
    MPI_Request request;
    if (rank)
        await_file();
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_from_finalized(void)
{
    if (!rank)
        receive_first();
}

static void *heartbeat(void *unused)
{
    for (int beat = 0;; usleep(20000))
        MPI_Sendrecv_replace(&beat, 1, MPI_INT, 1 - rank, 99, 1 - rank, 99, WORLD,
                             MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"receive", receive_first},
                 {"heartbeat", receive_first},
                 {"lock", lock_in_one_rank},
                 {"skip", skip_collective},
                 {"mismatch", mismatch},
                 {"halo", halo},
                 {"poll", poll_for_each_other},
                 {"ibarrier", barrier_without_blocking},
                 {"finalized", receive_from_finalized}};
    int beats = !strcmp(argv[1], "heartbeat"), level;
    path = argc > 2 ? argv[2] : NULL;
    MPI_Init_thread(NULL, NULL, beats ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    pthread_t thread;
    if (beats)
        pthread_create(&thread, NULL, heartbeat, NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
    MPI_Finalize();
}
