// A Perfetto trace with Omnitrace's categories, tracks and counters.
#pragma once
#include "export/perfetto/trace.h"
#include "omnitrace/analysis/run.h"

// Keeps to PERFETTO_BUFFER_SIZE_KB by leaving out the run's end or its beginning. `out` must be a
// regular file. Sets the share of the run's time that was kept.
MUST_USE struct error *omni_trace_write(FILE *out, const struct omni_run *run, uint32_t group,
                                        double *kept_share);
// Sends the trace to a session of Perfetto's daemon.
MUST_USE struct error *omni_trace_send(const struct omni_run *run, uint32_t group);

// Writes the counters of one capture, under Omnitrace's names.
struct omni_counters {
    struct trace *trace;
    const struct omni_settings *settings;
    const struct omni_part *part;
    uint32_t first_process; // its track holds the machine's counters
    struct map tracks;
    VEC(struct renamed_counter) renamed;
};

void omni_counters_take(struct omni_counters *counters, const struct event *event);
// Adds to the process's running total of that name.
void omni_counters_add_bytes(struct omni_counters *counters, const char *name, uint32_t thread,
                             uint64_t ns, uint64_t bytes);
void omni_counters_free(struct omni_counters *counters);
