// Tells which call a thread is in, and what it waits for, from what it has published and from the
// system call that it sleeps in. The second alone is enough for most calls.
#pragma once
#include "recorder/snapshot/look.h"

// False if the thread is running, or the system does not tell.
bool system_call_read(struct buffer *scratch, int pid, int tid, struct system_call *call);

// Names that take a search through a binary's symbols.
struct call_names {
    struct map functions; // by file and address
    struct map searched;  // files
    struct map variables; // by file and address, a string of `texts`
    struct strings texts;
};

void call_names_free(struct call_names *names);

// Fills in the thread's wait. Its activity, stack and system call must be known.
void call_describe(struct call_names *names, const struct process_reading *reading,
                   struct thread_look *thread);
