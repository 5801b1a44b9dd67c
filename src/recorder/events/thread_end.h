// Closes the track of a thread, and has each part of the recorder let go of it.
#pragma once
#include "recorder/process/process.h"

// Frees the thread, but leaves it in the process's list. Unless it has said when it exited, its
// track goes on until `end_ns`.
void thread_end(struct sink *out, struct process *process, struct traced_thread *thread,
                uint64_t end_ns);
// Ends the threads that have exited, and whose blocks have all been read.
void threads_reap(struct sink *out, struct process *process);
