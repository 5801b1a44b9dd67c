// Works on many processes under ptrace at once. Each gets a tracer: a process in a session of its
// own. Dying in the middle of an injected call would leave the thread in it, so a tracer finishes
// its work even if kymo is killed, or stops waiting for it.
#pragma once
#include "launch/job/processes.h"

typedef struct error *tracer_work(const void *context, int pid);

struct traced {
    struct job_process process;
    struct error *error; // the outcome
};
typedef VEC(struct traced) traced_vec;

// Skips those that have an error already. Once `signal_fd` is readable, no more are begun.
void tracers_run(traced_vec *all, tracer_work *work, const void *context, int signal_fd);
void traced_vec_free(traced_vec *all);
