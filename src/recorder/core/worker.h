// A thread for slow work, so that draining never waits for it. Tasks finish in the order given.
#pragma once
#include <pthread.h>

#include "bare/compiler.h"

struct task {
    struct task *next;
    void (*run)(struct task *);    // on the worker
    void (*finish)(struct task *); // on the thread that collects; it frees the task
};

struct worker {
    int wake_fd; // an eventfd, raised when a task is done
    bool started, stopping;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task *first, *last, *next_to_run;
};

void worker_init(struct worker *worker, int wake_fd);
void worker_add(struct worker *worker, struct task *task);
// Finishes the tasks that are done, or with `all` waits for every one.
void worker_collect(struct worker *worker, bool all);
void worker_stop(struct worker *worker);
