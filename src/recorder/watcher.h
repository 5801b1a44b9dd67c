// Finds the blocked time that the agent cannot report: waits that pass through none of its
// wrappers, such as contended mutexes and raw futexes, and waits that have not ended.
#pragma once
#include "recorder/state.h"

#define WATCHER_PERIOD_NS (20 * NS_PER_MS)

// Looks at as many threads as its budget allows, going on where it left off.
void watcher_look(struct recorder *recorder);
// Takes out of a wait that the agent reports what has been reported from here.
void watcher_reconcile(struct recorder *recorder, struct traced_thread *thread,
                       struct event *blocked);
// Reports the waits in progress up to now.
void watcher_report_all(struct recorder *recorder);
void watcher_end_thread(struct recorder *recorder, struct process *process,
                        struct traced_thread *thread, uint64_t end_ns);
