// Reads the counters that the kernel keeps for processes and their threads.
#pragma once
#include "recorder/process/process.h"

struct recording;
struct tallies;

struct process_metrics *process_metrics_new(struct sink *out, const struct recording *recording,
                                            struct processes *processes, struct tallies *tallies);
void process_metrics_free(struct process_metrics *metrics);

// After an attach, nothing is read until this says that the agent has sent the earlier usage.
void process_metrics_attached(struct process_metrics *metrics);
void process_metrics_read_all(struct process_metrics *metrics);
void metrics_read_process(struct process_metrics *metrics, struct process *process);

// What was used before an attach, which the track's totals will leave out.
void metrics_take_earlier_usage(struct process_metrics *metrics, uint32_t track,
                                const struct record_usage *usage);
// The last values, which the agent sends because /proc no longer has them.
void metrics_take_process_usage(struct process_metrics *metrics, struct process *process,
                                const struct record_usage *usage, uint64_t ns);
void metrics_take_thread_usage(struct process_metrics *metrics, struct process *process,
                               struct traced_thread *thread, const struct record_usage *usage,
                               uint64_t ns);
// Adds a sample's EVENT_CHARGE to counter tracks of the thread.
void metrics_chart_charge(struct sink *out, struct traced_thread *thread, unsigned lane,
                          const struct event *charge);

void metrics_end_thread(struct traced_thread *thread);
void metrics_end_process(struct process *process);
