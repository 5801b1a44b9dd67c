// Reads the counters that the kernel keeps for the machine, its processes and their threads.
#pragma once
#include "recorder/state.h"

void metrics_read_system(struct recorder *recorder);
// With `from_zero`, it is counted from its first value.
void metrics_set_for_system(struct recorder *recorder, const char *name, const char *unit,
                            double value, bool from_zero);
void metrics_read_process(struct recorder *recorder, struct process *process);

// The track's totals will leave this out.
void metrics_take_earlier_usage(struct recorder *recorder, uint32_t track,
                                const struct record_usage *usage);
// The last values, which the agent sends because /proc no longer has them.
void metrics_take_process_usage(struct recorder *recorder, struct process *process,
                                const struct record_usage *usage, uint64_t ns);
void metrics_take_thread_usage(struct recorder *recorder, struct process *process,
                               struct traced_thread *thread, const struct record_usage *usage,
                               uint64_t ns);
// Adds a sample's EVENT_CHARGE to counter tracks of the thread.
void metrics_chart_gains(struct recorder *recorder, struct traced_thread *thread, unsigned lane,
                         const struct event *charge);
