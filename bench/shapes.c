// Parallel programs of several shapes, each made of the functions first, second and third.
//
//     shapes SHAPE [FUNCTION]     leaves that function's work out
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

// About a microsecond.
#define ROUNDS_PER_UNIT 400

static const char *removed = "";

// A negative amount is slept.
#define WORK(name)                                           \
    __attribute__((noinline)) static void name(long units)   \
    {                                                        \
        double x = 1;                                        \
        if (strcmp(removed, #name) == 0)                     \
            return;                                          \
        if (units < 0)                                       \
            usleep((useconds_t)-units);                      \
        for (long i = 0; i < units * ROUNDS_PER_UNIT; i++) { \
            x = x * 1.0000001 + 1e-9;                        \
            __asm__ volatile("" : "+x"(x));                  \
        }                                                    \
        __asm__ volatile("");                                \
    }
WORK(first)
WORK(second)
WORK(third)

static pthread_barrier_t meeting;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t filled, emptied;
static atomic_long next_task;

static void in_threads(long count, void *(*body)(void *))
{
    pthread_t threads[8];
    pthread_barrier_init(&meeting, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, body, (void *)i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *race(void *me)
{
    for (int step = 0; step < 50; step++) {
        me ? first(14000) : second(9000);
        third(5000);
        pthread_barrier_wait(&meeting);
    }
    return NULL;
}

// Its steps are far shorter than the time between two samples.
static void *fine_race(void *me)
{
    for (int step = 0; step < 2500; step++) {
        me ? first(300) : second(180);
        pthread_barrier_wait(&meeting);
        third(me ? 20 : 120);
        pthread_barrier_wait(&meeting);
    }
    return NULL;
}

static void *queue(void *me, long fetch_units)
{
    for (int item = 0; item < 200; item++) {
        if (!me)
            first(fetch_units);
        sem_wait(me ? &filled : &emptied);
        sem_post(me ? &emptied : &filled);
        if (me) {
            second(2000);
            third(1000);
        }
    }
    return NULL;
}

static void *pipeline(void *me)
{
    return queue(me, 5000);
}

static void *storage(void *me)
{
    return queue(me, -2000);
}

static void *locked(long inside, long outside)
{
    for (int turn = 0; turn < 200; turn++) {
        pthread_mutex_lock(&mutex);
        first(inside);
        pthread_mutex_unlock(&mutex);
        second(outside);
        third(outside / 3);
    }
    return NULL;
}

static void *busy_lock(void *me)
{
    return locked(2500, me ? 900 : 1000);
}

static void *light_lock(void *me)
{
    return locked(700, me ? 3000 : 2300);
}

static void *pool(void *me)
{
    for (long task; (task = next_task++) < 200;)
        task % 4 ? first(8000) : second(12000);
    return me;
}

static void *uneven(void *me)
{
    me == (void *)3 ? first(700000) : me ? second(400000) : third(300000);
    return NULL;
}

static void *until_stopped(void *me)
{
    while (!next_task)
        third(2000);
    return me;
}

static void monitored(void)
{
    pthread_t monitor;
    pthread_create(&monitor, NULL, until_stopped, NULL);
    first(600000);
    second(400000);
    next_task = 1;
    pthread_join(monitor, NULL);
}

static void processes(void)
{
    static char block[65536];
    int ends[2];
    if (pipe(ends))
        exit(1);
    bool is_child = fork() == 0;
    close(ends[is_child ? 0 : 1]);
    for (int i = 0; is_child && i < 200; i++) {
        first(4000);
        if (write(ends[1], block, sizeof block) < 0)
            exit(1);
    }
    if (is_child)
        exit(0);
    for (ssize_t size; (size = read(ends[0], block, sizeof block)) > 0;)
        second(2500 * size / (long)sizeof block);
    wait(NULL);
    third(200000);
}

static void regions(void)
{
    for (int step = 0; step < 50; step++) {
        third(6000);
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < 2; i++)
            i ? first(14000) : second(8000);
    }
}

#ifdef WITH_MPI
static void ranks(bool is_collective)
{
    int rank, out = 0, in;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 100; step++) {
        rank == step / 50 ? first(9000) : second(5000);
        if (is_collective)
            MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Sendrecv(&out, 1, MPI_INT, !rank, 0, &in, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        third(rank ? 1000 : 4000);
    }
    MPI_Finalize();
}
#endif

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long threads;
        void *(*body)(void *);
    } shapes[] = {{"barrier", 2, race},        {"fine-barrier", 2, fine_race},
                  {"pipeline", 2, pipeline},   {"storage", 2, storage},
                  {"busy-lock", 2, busy_lock}, {"light-lock", 2, light_lock},
                  {"pool", 2, pool},           {"four-threads", 4, uneven}};
    const char *shape = argv[1];
    removed = argc > 2 ? argv[2] : "";
    sem_init(&filled, 0, 0);
    sem_init(&emptied, 0, 4);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (strcmp(shape, shapes[i].name) == 0)
            in_threads(shapes[i].threads, shapes[i].body);
    if (strcmp(shape, "monitor") == 0)
        monitored();
    if (strcmp(shape, "processes") == 0)
        processes();
    if (strcmp(shape, "openmp") == 0)
        regions();
#ifdef WITH_MPI
    ranks(strcmp(shape, "allreduce") == 0);
#endif
}
