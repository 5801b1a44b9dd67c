// What the scheduler does to threads: which cores it allows them, and how long it keeps them ready
// without one.
#pragma once
#include <sched.h>

#include "recorder/metrics/gauge.h"
#include "recorder/process/process.h"

struct thread_scheduling {
    struct gauge ready;
    uint64_t earlier_ready_ns; // before an attach
    bool is_read;
};

// Gives a track its `cpus`, in the form of taskset -c, unless the set is empty.
void scheduling_name_cores(struct catalog *catalog, uint32_t track, const cpu_set_t *cores);
// `ready_ns` is the kernel's total. With `is_attached`, its first value counts as 0.
void scheduling_take_ready(struct sink *out, struct traced_thread *thread,
                           struct thread_scheduling *state, bool is_attached, uint64_t ready_ns,
                           uint64_t ns);
