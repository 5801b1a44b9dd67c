// A function that runs all the time, and that nobody waits for. Usage: bystander SHAPE
//
// All else sleeps, so its delays come due in lumps, while the bystander goes on earning more.
#define _GNU_SOURCE
#include <kymo/user.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

#define RUN_MS 300
#define TURN_MS 60
#define TURNS 36

static sem_t turns[2];

APART static void bystander(long ms)
{
    for (long end = clock_us(CLOCK_MONOTONIC) + 1000 * ms; clock_us(CLOCK_MONOTONIC) < end;)
        for (volatile int i = 0; i < 10000; i = i + 1) {
        }
}

static void *stand_by(void *unused)
{
    bystander(60000);
    return unused;
}

static void *take_turns(void *is_second)
{
    for (int turn = 0; turn < TURNS / 2; turn++) {
        sem_wait(&turns[!!is_second]);
        sleep_ms(TURN_MS);
        sem_post(&turns[!is_second]);
        kymo_progress("turn");
    }
    return NULL;
}

int main(int count, char **words)
{
    const char *shape = count > 1 ? words[1] : "";
    pthread_t thread;
    if (strcmp(shape, "orphan") != 0) {
        pthread_create(&thread, NULL, stand_by, NULL);
    } else if (!fork()) {
        bystander(3 * RUN_MS);
        return 0;
    }
    if (strcmp(shape, "turns") == 0) {
        sem_init(&turns[0], 0, 1);
        sem_init(&turns[1], 0, 0);
        pthread_create(&thread, NULL, take_turns, &thread);
        take_turns(NULL);
        return pthread_join(thread, NULL);
    }
    sleep_ms(RUN_MS / 2);
    pid_t child = strcmp(shape, "fork") == 0 ? fork() : 0;
    if (child)
        return waitpid(child, NULL, 0) != child;
    sleep_ms(RUN_MS / 2);
    return 0;
}
