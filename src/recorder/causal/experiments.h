// Runs the experiments of causal profiling; see wire/causal.h.
//
// They come in pairs, a speed-up and a baseline in random order, so that drift cancels. Each begins
// and ends at a visit of a progress point, after the program has had time to settle. End to end, a
// whole run is one experiment.
#pragma once
#include "recorder/core/sink.h"

// The other parts of the recorder that experiments use.
struct experiment_parts {
    const struct recording *recording;
    struct control *control;
    const struct selection *selection;
    struct processes *processes;
    struct module_table *modules;
    struct wire_names *names;
    struct probes *probes;
};

// NULL unless the recording is causal. Given NULL, the other functions do nothing.
struct experiments *experiments_begin(struct sink *out, struct experiment_parts parts);
void experiments_take_thread_start(struct experiments *experiments, uint64_t ns);
void experiments_take_stack(struct experiments *experiments, uint32_t stack, uint64_t ns);
// Gives the time at which it wants to be called again.
uint64_t experiments_step(struct experiments *experiments);
// Whether looking up names should wait, since it would take processors from a run that is timed
// whole.
bool experiments_defer_names(const struct experiments *experiments);
// Stores the last results and frees `experiments`. All stacks must have their names.
void experiments_end(struct experiments *experiments);
