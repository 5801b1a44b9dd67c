#include "base/progress_meter.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*the_watcher)(const char *name, double share);
static const struct progress_meter *outermost;

// The other threads and their work do not come along.
static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    outermost = NULL;
}

void meter_watch(void (*watcher)(const char *name, double share))
{
    static bool watches_forks;
    if (!EXCHANGE(watches_forks, true))
        pthread_atfork(NULL, NULL, forget_in_child);
    STORE(the_watcher, watcher);
}

void meter_begin(struct progress_meter *progress, const char *name, uint64_t total)
{
    *progress = (struct progress_meter){.name = name, .total = total};
    meter_advance(progress, 0);
}

void meter_advance(struct progress_meter *progress, uint64_t amount)
{
    if (!LOAD(the_watcher) || !progress->total)
        return;
    pthread_mutex_lock(&lock);
    progress->done += amount;
    outermost = outermost ? outermost : progress;
    const char *name = progress->name ? progress->name : outermost->name;
    if (name)
        the_watcher(name,
                    (double)MIN(outermost->done, outermost->total) / (double)outermost->total);
    pthread_mutex_unlock(&lock);
}

void meter_end(struct progress_meter *progress)
{
    if (!LOAD(the_watcher))
        return;
    pthread_mutex_lock(&lock);
    if (outermost == progress) {
        outermost = NULL;
        the_watcher(NULL, 1);
    }
    pthread_mutex_unlock(&lock);
}
