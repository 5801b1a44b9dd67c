// The run that is served. A run is constant once it is open, so it is opened again, and swapped,
// when its job has written more or when its clocks have been aligned.
#pragma once
#include <pthread.h>

#include "capture/reader.h"

struct opening {
    capture_vec captures;
    struct run run;
    uint64_t number; // rises with each opening
    bool is_running, is_aligned;
    size_t holders;
    void *kept; // see request_kept
    void (*close_kept)(void *);
};

struct run_opener {
    struct error *(*open)(capture_vec *captures, text_vec *paths);
    text_vec *paths;
};

struct served_run {
    struct run_opener opener;
    pthread_mutex_t lock;
    struct opening *current;
};

// The first opening leaves the clocks as they are, since aligning them reads all of MPI's events.
MUST_USE struct error *served_run_open(struct served_run *served);
// Opens the run again until its job has ended and its clocks are aligned.
void served_run_follow(struct served_run *served);

// The opening lasts until it is released, however often the run is swapped meanwhile.
struct opening *served_run_hold(struct served_run *served);
void served_run_release(struct served_run *served, struct opening *opening);
