#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#include "base/progress_meter.h"

// kymo may share a large node with other jobs, and each thread holds memory for its piece of work.
#define MAX_THREADS ((size_t)16)

struct shared_work {
    void (*work)(void *, size_t);
    void *context;
    size_t count, next;
    struct progress_meter progress;
};

static void *take_work(void *argument)
{
    struct shared_work *shared = argument;
    for (size_t index; (index = FETCH_ADD(shared->next, 1)) < shared->count;) {
        shared->work(shared->context, index);
        meter_advance(&shared->progress, 1);
    }
    return NULL;
}

size_t parallel_width(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? MIN((size_t)CPU_COUNT(&allowed), MAX_THREADS)
               : MAX_THREADS;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct shared_work shared = {.work = work, .context = context, .count = count};
    size_t threads = count > 1 ? MIN(parallel_width(), count) : 1;
    pthread_t workers[MAX_THREADS];
    size_t started = 0;
    // With no more pieces than threads, one of them tells better how far all have come.
    if (count > threads)
        meter_begin(&shared.progress, NULL, count);
    while (started + 1 < threads &&
           pthread_create(&workers[started], NULL, take_work, &shared) == 0)
        started++;
    take_work(&shared);
    while (started)
        pthread_join(workers[--started], NULL);
    meter_end(&shared.progress);
}
