// Threads ask for one lock again as soon as they have let go of it, and tell how long they waited.
// Usage: saturated KIND ROUNDS MICROSECONDS
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "work.h"

enum { THREADS = 3 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static omp_lock_t lock;
static omp_nest_lock_t nested;
static _Atomic long waited_us, held_us;
static long hold_us;

static APART void hold(long asked_us)
{
    long got_us = clock_us(CLOCK_MONOTONIC);
    waited_us += got_us - asked_us;
    if (hold_us >= 1000)
        sleep_ms(hold_us / 1000);
    while (clock_us(CLOCK_MONOTONIC) < got_us + hold_us) {
    }
    held_us += clock_us(CLOCK_MONOTONIC) - got_us;
}

static APART void take_turn(const char *kind, int round)
{
    long asked_us = clock_us(CLOCK_MONOTONIC);
    if (!strcmp(kind, "critical")) {
#pragma omp critical
        hold(asked_us);
    } else if (!strcmp(kind, "named")) {
#pragma omp critical(named)
        hold(asked_us);
    } else if (!strcmp(kind, "ordered")) {
#pragma omp ordered
        hold(asked_us);
    } else if (!strcmp(kind, "lock") || !strcmp(kind, "tested")) {
        if (!strcmp(kind, "lock") || !omp_test_lock(&lock))
            omp_set_lock(&lock);
        hold(asked_us);
        omp_unset_lock(&lock);
    } else if (!strcmp(kind, "nested")) {
        omp_set_nest_lock(&nested);
        omp_set_nest_lock(&nested);
        omp_unset_nest_lock(&nested);
        hold(asked_us);
        omp_unset_nest_lock(&nested);
    } else if (!strcmp(kind, "rwlock")) {
        (round % THREADS ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock);
        hold(asked_us);
        pthread_rwlock_unlock(&rwlock);
    } else {
        pthread_mutex_lock(&mutex);
        hold(asked_us);
        pthread_mutex_unlock(&mutex);
    }
}

int main(int count, char **words)
{
    if (count < 4)
        return 2;
    int rounds = atoi(words[2]);
    hold_us = atol(words[3]);
    omp_init_lock(&lock);
    omp_init_nest_lock(&nested);
#pragma omp parallel for ordered schedule(static, 1) num_threads(THREADS)
    for (int round = 0; round < (strcmp(words[1], "ordered") ? 0 : rounds); round++)
        take_turn(words[1], round);
#pragma omp parallel for schedule(static, 1) num_threads(THREADS)
    for (int round = 0; round < (strcmp(words[1], "ordered") ? rounds : 0); round++)
        take_turn(words[1], round);
    printf("waited %ld\nheld %ld\n", 1000 * waited_us, 1000 * held_us);
    return 0;
}
