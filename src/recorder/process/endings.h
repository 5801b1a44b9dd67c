// How each process ended. Its own agent tells of an exit or a fault. Only its parent learns of
// another signal, by which time the recorder may have forgotten the process.
#pragma once
#include "recorder/process/process.h"

struct stacks;

struct endings *endings_new(struct sink *out, const struct processes *processes,
                            struct stacks *stacks);
void endings_free(struct endings *endings);

// Call it every second or so: a kill for lack of memory is known only by its time.
void endings_watch_memory(struct endings *endings);

// `text` is a struct wire_fault, in memory that is aligned for it.
void endings_take_fault(struct endings *endings, struct process *process, struct bytes text,
                        uint64_t ns);
// From the parent, which got that status of wait() at that time.
void endings_take_status(struct endings *endings, int pid, int wait_status, uint64_t ns);
// The recording ends before the process does.
void endings_leave_running(struct endings *endings, const struct process *process);
// While its arena is still there.
void endings_end_image(struct endings *endings, struct process *process);
void endings_end_process(struct endings *endings, const struct process *process);
