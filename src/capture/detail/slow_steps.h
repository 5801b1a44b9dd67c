// Notices steps that take longer than any of late, while they are recorded, so that their detail
// can be kept. It need not know what marks a program's steps: it watches the time between the calls
// of every region, progress point and MPI function, and each thread's silences. A stall is such a
// step.
#pragma once
#include "base/map.h"
#include "capture/catalog.h"
#include "capture/detail/calendar.h"
#include "capture/event.h"

struct rhythm;

struct slow_steps {
    const struct catalog *catalog;
    VEC(struct rhythm) rhythms;
    struct map index;  // by track and function
    stretch_vec found; // for the caller to take
};

// Reads one chunk's events.
void slow_steps_scan(struct slow_steps *steps, struct event_decoder *decoder);
void slow_steps_free(struct slow_steps *steps);
