// Finds the off-CPU time that the agent cannot report, by polling threads from outside: waits that
// pass through none of its wrappers, such as raw futexes, and waits that have not ended.
#pragma once
#include "recorder/process/process.h"

// Waits that are much shorter are seen only by chance, and in proportion to their length.
#define OFF_CPU_PERIOD_NS (20 * NS_PER_MS)

struct remote_unwinder;

struct off_cpu *off_cpu_new(struct sink *out, struct processes *processes,
                            struct remote_unwinder *unwinder);
void off_cpu_free(struct off_cpu *off_cpu);

// Polls as many threads as its time allows, going on where it left off.
void off_cpu_poll(struct off_cpu *off_cpu);
// Reports the waits in progress, up to when each was last seen.
void off_cpu_report_all(struct off_cpu *off_cpu);
// The same, and as unfinished at `ns`.
void off_cpu_end_window(struct off_cpu *off_cpu, uint64_t ns);

// `wait_state` is the thread's struct wait_state.
void off_cpu_begin_thread(struct traced_thread *thread, arena_ref wait_state, uint64_t ns);
// Shortens a wait that the agent reports by what has already been reported from here.
void off_cpu_reconcile(struct sink *out, struct traced_thread *thread, struct event *blocked,
                       struct wait *wait);
// Zeros if it cannot be read.
struct wait_state off_cpu_wait_state(struct process *process, const struct traced_thread *thread);
void off_cpu_end_thread(struct sink *out, struct process *process, struct traced_thread *thread,
                        uint64_t end_ns);
