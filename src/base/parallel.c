#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#define MAX_THREADS ((size_t)16)

struct shared_work {
    void (*work)(void *, size_t);
    void *context;
    size_t count, next;
};

static void *take_work(void *argument)
{
    struct shared_work *shared = argument;
    for (size_t index; (index = FETCH_ADD(shared->next, 1)) < shared->count;)
        shared->work(shared->context, index);
    return NULL;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct shared_work shared = {work, context, count, 0};
    cpu_set_t allowed;
    size_t processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? (size_t)CPU_COUNT(&allowed)
                            : MAX_THREADS;
    pthread_t helpers[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < MIN(MIN(processors, count), MAX_THREADS) &&
           pthread_create(&helpers[started], NULL, take_work, &shared) == 0)
        started++;
    take_work(&shared);
    while (started)
        pthread_join(helpers[--started], NULL);
}
