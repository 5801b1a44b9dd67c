// MPI programs with known calls, bytes and waits. The argument chooses one.
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "planted.h"
#include "steady.h"

#define WORLD MPI_COMM_WORLD
#define LARGE (4 << 20)

static int rank, ranks, in[1024], out[1024];

static void check(int holds)
{
    if (!holds)
        MPI_Abort(WORLD, 9);
}

// Two ranks. Each message's tag is its number of ints.
static void messages(void)
{
    int other = 1 - rank, flag = 0, index, done = 0;
    MPI_Request requests[8];
    MPI_Status status;
    MPI_Message message;
    for (int i = 0; i < 10; i++)
        rank ? MPI_Recv(in, 1024, MPI_INT, 0, 100, WORLD, MPI_STATUS_IGNORE)
             : MPI_Send(out, 100, MPI_INT, 1, 100, WORLD);
    MPI_Sendrecv(out, 7, MPI_INT, other, 7, in, 1024, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 &status);
    check(status.MPI_SOURCE == other && status.MPI_TAG == 7);
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 9, WORLD);

    for (int i = 0; i < 4; i++)
        MPI_Irecv(in + 16 * i, 16, MPI_INT, i % 2 ? MPI_ANY_SOURCE : other, i < 2 ? 3 : MPI_ANY_TAG,
                  WORLD, &requests[i]);
    for (int i = 0; i < 4; i++)
        MPI_Isend(out, 3, MPI_INT, other, 3, WORLD, &requests[4 + i]);
    MPI_Waitany(8, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);

    MPI_Irecv(in, 1, MPI_INT, other, 5, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Recv_init(in, 5, MPI_INT, other, 5, WORLD, &requests[0]);
    MPI_Send_init(out, 5, MPI_INT, other, 5, WORLD, &requests[1]);
    for (int i = 0; i < 3; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    if (rank) {
        MPI_Mprobe(1, 11, reversed, &message, &status);
        MPI_Mrecv(in, 11, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Irecv(in, 13, MPI_INT, 0, 13, WORLD, &requests[0]);
        for (; !flag; done++)
            MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
        tell_ns("polls", done);
    } else {
        MPI_Ssend(out, 11, MPI_INT, 0, 11, reversed);
        sleep_ms(20);
        MPI_Send(out, 13, MPI_INT, 1, 13, WORLD);
    }
    MPI_Comm_free(&reversed);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    check(MPI_Bsend(out, 1, MPI_DATATYPE_NULL, other, 2, WORLD) != MPI_SUCCESS);
    check(MPI_Bsend(out, 1, MPI_INT, 99, 2, WORLD) != MPI_SUCCESS);
    MPI_Sendrecv_replace(out, 2, MPI_INT, other, 2, other, 2, WORLD, MPI_STATUS_IGNORE);
}

// Three ranks. What a rank need not pass is null.
static void collectives(void)
{
    int counts[] = {1, 2, 3}, places[] = {0, 8, 16}, own[] = {rank + 1, rank + 1, rank + 1},
        wraps = 1;
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT}, pair;
    MPI_Request request;
    MPI_Comm ring;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Bcast(out, 5, pair, 1, WORLD);
    MPI_Reduce(out, in, 6, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 7, MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(out, 2, MPI_INT, rank ? NULL : in, 2, rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
    MPI_Scatterv(out, rank ? NULL : counts, places, rank ? MPI_DATATYPE_NULL : MPI_INT, in,
                 rank + 1, MPI_INT, 0, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(out, 4, MPI_INT, in, 4, MPI_INT, WORLD);
    MPI_Alltoallw(out, counts, (int[]){0, 32, 64}, types, in, own, (int[]){0, 32, 64}, types,
                  WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallreduce(out, in, 9, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Cart_create(WORLD, 1, &ranks, &wraps, 0, &ring);
    MPI_Neighbor_alltoall(out, 5, MPI_INT, in, 5, MPI_INT, ring);
}

static void windows_and_files(void)
{
    MPI_Win window;
    MPI_File file;
    int *memory;
    MPI_Win_allocate(sizeof in, sizeof *in, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    rank ? MPI_Get(in, 20, MPI_INT, 0, 0, 20, MPI_INT, window)
         : MPI_Put(out, 30, MPI_INT, 1, 0, 30, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 400L * rank, out, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 400L * rank, in, 50, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

// The late rank naps first. Both print when they began the call.
#define ARRIVE(name, late, statement)                                     \
    do {                                                                  \
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);               \
        sleep_ms(rank == (late) ? 200 : 0);                               \
        long long start_ns = now_ns();                                    \
        statement;                                                        \
        tell_ns(rank == (late) ? name ".late" : name ".early", start_ns); \
    } while (0)

static void waits(void)
{
    char *large = calloc(LARGE, 1);
    MPI_Request request;
    ARRIVE("MPI_Recv", 0,
           rank ? MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE)
                : MPI_Ssend(out, 1, MPI_INT, 1, 1, WORLD));
    if (rank)
        ARRIVE("MPI_Send", 1,
               (MPI_Irecv(large, LARGE, MPI_BYTE, 0, 2, WORLD, &request),
                MPI_Waitall(1, &request, MPI_STATUSES_IGNORE)));
    else
        ARRIVE("MPI_Send", 1, MPI_Send(large, LARGE, MPI_BYTE, 1, 2, WORLD));
    ARRIVE("MPI_Barrier", 1, MPI_Barrier(WORLD));
    ARRIVE("MPI_Bcast", 0, MPI_Bcast(in, 1, MPI_INT, 0, WORLD));
    ARRIVE("MPI_Wait", 1, (MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE)));
    ARRIVE("MPI_Probe", 1,
           rank ? MPI_Ssend(out, 1, MPI_INT, 0, 3, WORLD)
                : (MPI_Probe(1, 3, WORLD, MPI_STATUS_IGNORE),
                   MPI_Recv(in, 1, MPI_INT, 1, 3, WORLD, MPI_STATUS_IGNORE)));
    free(large);
}

static void *exchange(void *tag)
{
    int buffer[8] = {0};
    for (int i = 0; i < 50; i++)
        MPI_Sendrecv_replace(buffer, (int)(long)tag, MPI_INT, 1 - rank, (int)(long)tag, 1 - rank,
                             (int)(long)tag, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t helper;
    pthread_create(&helper, NULL, exchange, (void *)1);
    exchange((void *)2);
    pthread_join(helper, NULL);
}

static void fail(int aborts)
{
    for (int i = 0; i < 25; i++)
        MPI_Barrier(WORLD);
    if (rank) {
        sleep_ms(300);
        aborts ? MPI_Abort(WORLD, 7) : raise(SIGKILL);
    }
    MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

APART static void solve(long ms)
{
    BURN_MS(ms);
}

static void take_steps(long rank_1_ms)
{
    for (int step = 0; step < 20; step++) {
        solve(rank == 1 ? rank_1_ms : 10);
        MPI_Barrier(WORLD);
    }
}

static void even(void)
{
    take_steps(10);
}

// Equal in wall time too, whatever share of a processor each rank gets.
static void balanced(void)
{
    for (int step = 0; step < 4; step++) {
        STEADY_WORK(60);
        MPI_Barrier(WORLD);
    }
}

// Rank 1 shares its core with other processes.
static void crowded(void)
{
    enum { RIVALS = 3 };
    pid_t rivals[RIVALS] = {0};
    if (rank == 1) {
        cpu_set_t core = {0};
        CPU_SET(sched_getcpu(), &core);
        sched_setaffinity(0, sizeof core, &core);
        for (int i = 0; i < RIVALS; i++)
            if ((rivals[i] = fork()) == 0) {
                solve(5000);
                _exit(0);
            }
    }
    solve(400);
    MPI_Barrier(WORLD);
    for (int i = 0; i < RIVALS; i++)
        if (rivals[i] > 0) {
            kill(rivals[i], SIGKILL);
            waitpid(rivals[i], NULL, 0);
        }
}

static void uneven(void)
{
    take_steps(40);
}

int main(int count, char **words)
{
    int level;
    const char *mode = count > 1 ? words[1] : "";
    MPI_Init_thread(&count, &words,
                    strcmp(mode, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"messages", messages},
                 {"collectives", collectives},
                 {"windows", windows_and_files},
                 {"waits", waits},
                 {"even", even},
                 {"balanced", balanced},
                 {"crowded", crowded},
                 {"uneven", uneven},
                 {"threads", threads}};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (strcmp(mode, modes[i].name) == 0)
            modes[i].run();
    if (strcmp(mode, "abort") == 0 || strcmp(mode, "crash") == 0)
        fail(*mode == 'a');
    return MPI_Finalize();
}
