// Whom a thread waits for at a lock, a barrier or a join. Most of that is read from the object's
// own memory, as glibc has laid it out since 2.25.
#pragma once
#include "recorder/snapshot/look.h"

// Gives all the process's states their targets.
void holders_find(const struct process_reading *reading);

// `own_tid` is a thread's number as the process knows it. If there is none such, it has ended.
void holder_add(const struct process_reading *reading, struct thread_state *waiter,
                enum target_role role, int own_tid);
// The own_tid of the thread with that pthread_t, or 0.
int tid_of_pthread(const struct thread_look *reader, uint64_t pthread);
