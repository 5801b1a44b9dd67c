// Two threads do all their work under one lock, on one core. The thread that is woken takes the
// core from the one that woke it, so that neither spends long in pthread_mutex_lock.
#include <pthread.h>
#include <sched.h>

#include "work.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static cpu_set_t one_core;

static APART void *update_table(void *unused)
{
    sched_setaffinity(0, sizeof one_core, &one_core);
    for (int i = 0; i < 1500; i++) {
        pthread_mutex_lock(&table_lock);
        for (long end_us = clock_us(CLOCK_MONOTONIC) + 200; clock_us(CLOCK_MONOTONIC) < end_us;) {
        }
        pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

int main(void)
{
    CPU_SET(sched_getcpu(), &one_core);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, update_table, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
