// Prints the nanoseconds that one call takes: of MPI, to itself, or of a lock that is free.
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 200
#define ROUNDS 1000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static omp_lock_t team_lock;
static MPI_Request pending;

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void lock_and_unlock(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void set_and_unset(void)
{
    omp_set_lock(&team_lock);
    omp_unset_lock(&team_lock);
}

static void exchange(void)
{
    int in, out = 0;
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
    MPI_Send(&out, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void reduce(void)
{
    int in, out = 0;
    MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void poll(void)
{
    int done;
    MPI_Test(&pending, &done, MPI_STATUS_IGNORE);
}

static int order(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median batch. The pauses stand for a program's own work, during which the recorder catches
// up.
static double time_ns(void (*round)(void))
{
    double batches_ns[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start_ns = now_ns();
        for (int i = 0; i < ROUNDS; i++)
            round();
        batches_ns[batch] = now_ns() - start_ns;
        for (double end_ns = now_ns() + 2e6; now_ns() < end_ns;) {
        }
    }
    qsort(batches_ns, BATCHES, sizeof *batches_ns, order);
    return batches_ns[BATCHES / 2] / ROUNDS;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int count, char **words)
{
    if (count > 1 && words[1][0] == 'l') {
        // With one thread, glibc takes a lock without an atomic instruction.
        pthread_t thread;
        pthread_create(&thread, NULL, idle, NULL);
        printf("%.2f\n", time_ns(lock_and_unlock));
        return 0;
    }
    if (count > 1 && words[1][0] == 'o') {
        omp_init_lock(&team_lock);
        printf("%.2f\n", time_ns(set_and_unset));
        return 0;
    }
    MPI_Init(&count, &words);
    int mode = count > 1 ? words[1][0] : 'm';
    MPI_Irecv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, &pending);
    printf("%.2f\n", mode == 'r'   ? time_ns(reduce)
                     : mode == 'p' ? time_ns(poll)
                                   : time_ns(exchange) / 3);
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
