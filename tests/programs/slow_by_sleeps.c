// Is slow for the cause that its argument names. Sleeps stand for its work, so that the machine's
// load changes little.
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "work.h"

enum { STEPS = 12, LONG_MS = 50, SHORT_MS = 10 };

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t step_done;
static sem_t ready;

APART static void slow_part(void)
{
    sleep_ms(LONG_MS);
}

static void *contended_lock(void *is_main)
{
    for (int step = 0; step < STEPS / 2; step++) {
        pthread_mutex_lock(&table_lock); // taken
        slow_part();
        pthread_mutex_unlock(&table_lock);
        sleep_ms(1);
    }
    return is_main;
}

static void *starved_consumer(void *is_main)
{
    for (int step = 0; step < STEPS; step++) {
        if (is_main) {
            sem_wait(&ready);
            sleep_ms(SHORT_MS);
        } else {
            slow_part();
            sem_post(&ready);
        }
    }
    return is_main;
}

static void *serial_section(void *is_main)
{
    for (int step = 0; step < STEPS; step++) {
        sleep_ms(SHORT_MS);
        if (is_main)
            slow_part();
        pthread_barrier_wait(&step_done);
    }
    return is_main;
}

int main(int count, char **words)
{
    void *(*body)(void *) = strcmp(words[count - 1], "contended_lock") == 0     ? contended_lock
                            : strcmp(words[count - 1], "starved_consumer") == 0 ? starved_consumer
                                                                                : serial_section;
    pthread_t other;
    pthread_barrier_init(&step_done, NULL, 2);
    sem_init(&ready, 0, 0);
    pthread_create(&other, NULL, body, NULL);
    body(&other);
    return pthread_join(other, NULL);
}
