// Threads that wait in different ways: for work that never comes, for a mutex, and in short naps.
#define _GNU_SOURCE
#include <pthread.h>

#include "work.h"

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, idle = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

APART static void *parked(void *unused)
{
    pthread_setname_np(pthread_self(), "pool");
    pthread_mutex_lock(&idle);
    pthread_cond_wait(&never, &idle);
    return unused;
}

APART static void take_lock(void)
{
    pthread_mutex_lock(&contended);
    pthread_mutex_unlock(&contended);
}

APART static void short_naps(void)
{
    for (int i = 0; i < 200; i++)
        sleep_ms(1);
}

APART static void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    take_lock();
    short_naps();
    BURN_MS(100);
    return unused;
}

APART static void holder(void)
{
    BURN_MS(400);
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, parked, NULL);
    pthread_mutex_lock(&contended);
    pthread_create(&thread, NULL, worker, NULL);
    holder();
    pthread_mutex_unlock(&contended);
    return pthread_join(thread, NULL);
}
