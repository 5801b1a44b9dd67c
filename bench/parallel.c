// Prints the nanoseconds that one call takes: of MPI, to itself, or of a lock that is free.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 50
#define ROUNDS 10000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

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

static void exchange(void)
{
    int in, out = 0;
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
    MPI_Send(&out, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// The pauses let the recorder keep up, as a program's own work would.
static double time_ns(void (*round)(void))
{
    double sum_ns = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start_ns = now_ns();
        for (int i = 0; i < ROUNDS; i++)
            round();
        sum_ns += now_ns() - start_ns;
        usleep(5000);
    }
    return sum_ns / (BATCHES * ROUNDS);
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
    MPI_Init(&count, &words);
    printf("%.2f\n", time_ns(exchange) / 3);
    return MPI_Finalize();
}
