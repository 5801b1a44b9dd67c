// Turns the records other than probes into events.
#pragma once
#include "recorder/state.h"

struct record_origin {
    struct traced_thread *thread;
    unsigned lane;
    uint64_t recent_ticks;
};

// False if the record makes no sense. `payload` is shared with the program, which may change it.
bool record_take(struct recorder *recorder, struct process *process,
                 const struct record_origin *origin, const struct record *record,
                 struct bytes payload);
