#include "recorder/core/worker.h"

#include <sys/eventfd.h>

void worker_init(struct worker *worker, int wake_fd)
{
    *worker = (struct worker){
        .wake_fd = wake_fd, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

// The caller holds the lock, which is released while the task runs.
static void run_next(struct worker *worker)
{
    struct task *task = worker->next_to_run;
    pthread_mutex_unlock(&worker->lock);
    task->run(task);
    pthread_mutex_lock(&worker->lock);
    worker->next_to_run = task->next;
    pthread_cond_broadcast(&worker->changed);
    eventfd_write(worker->wake_fd, 1);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (worker->next_to_run)
            run_next(worker);
        else
            pthread_cond_wait(&worker->changed, &worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

void worker_add(struct worker *worker, struct task *task)
{
    if (!worker->started && !worker->stopping)
        worker->started = pthread_create(&worker->thread, NULL, work, worker) == 0;
    pthread_mutex_lock(&worker->lock);
    task->next = NULL;
    *(worker->first ? &worker->last->next : &worker->first) = task;
    worker->last = task;
    if (!worker->next_to_run)
        worker->next_to_run = task;
    pthread_cond_broadcast(&worker->changed);
    if (!worker->started || worker->stopping)
        run_next(worker);
    pthread_mutex_unlock(&worker->lock);
}

void worker_collect(struct worker *worker, bool all)
{
    while (worker->first) {
        pthread_mutex_lock(&worker->lock);
        while (all && worker->first == worker->next_to_run)
            pthread_cond_wait(&worker->changed, &worker->lock);
        struct task *done = worker->first == worker->next_to_run ? NULL : worker->first;
        if (done)
            worker->first = done->next;
        pthread_mutex_unlock(&worker->lock);
        if (!done)
            return;
        done->finish(done);
    }
}

void worker_stop(struct worker *worker)
{
    worker_collect(worker, true);
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (worker->started)
        pthread_join(worker->thread, NULL);
}
