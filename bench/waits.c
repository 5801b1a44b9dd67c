// Prints the nanoseconds that one handover between two threads takes, where they do nothing else.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphores[2];
static int pipes[2][2], turn;
static long rounds;

static void by_semaphore(int side)
{
    sem_wait(&semaphores[side]);
    sem_post(&semaphores[!side]);
}

static void by_condition(int side)
{
    pthread_mutex_lock(&mutex);
    while (turn != side)
        pthread_cond_wait(&condition, &mutex);
    turn = !side;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&condition);
}

static void by_pipe(int side)
{
    char byte;
    if (read(pipes[side][0], &byte, 1) != 1 || write(pipes[!side][1], &byte, 1) != 1)
        exit(1);
}

static void (*hand_over)(int side);

static void *play(void *side)
{
    for (long i = 0; i < rounds; i++)
        hand_over(side != NULL);
    return NULL;
}

int main(int count, char **words)
{
    if (count != 3 || pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], "", 1) != 1)
        return 1;
    hand_over = !strcmp(words[1], "pipe")        ? by_pipe
                : !strcmp(words[1], "condition") ? by_condition
                                                 : by_semaphore;
    rounds = atol(words[2]);
    sem_init(&semaphores[0], 0, 1);
    sem_init(&semaphores[1], 0, 0);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    pthread_t other;
    pthread_create(&other, NULL, play, &other);
    play(NULL);
    pthread_join(other, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    printf("%.0f\n", ns / (double)rounds / 2);
    return 0;
}
