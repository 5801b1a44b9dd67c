// Two transfers lock their accounts in opposite orders, while a heartbeat ticks on.
// kind: deadlock
// names: savings; checking; transfer
// cancel: 4
// build: cc -O2 -g -pthread {src} -o {exe}
#include <pthread.h>

#include "planted.h"

pthread_mutex_t savings = PTHREAD_MUTEX_INITIALIZER, checking = PTHREAD_MUTEX_INITIALIZER;

NAMED void transfer(pthread_mutex_t *from, pthread_mutex_t *to)
{
    pthread_mutex_lock(from);
    nap(50);
    pthread_mutex_lock(to);
    pthread_mutex_unlock(to);
    pthread_mutex_unlock(from);
}

static void *save(void *unused)
{
    transfer(&checking, &savings);
    return unused;
}

static void *heartbeat(void *unused)
{
    for (;;)
        nap(100);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t saver, beater;
    pthread_create(&beater, NULL, heartbeat, NULL);
    burn(900);
    pthread_create(&saver, NULL, save, NULL);
    transfer(IS_FIXED ? &checking : &savings, IS_FIXED ? &savings : &checking);
    pthread_join(saver, NULL);
}
