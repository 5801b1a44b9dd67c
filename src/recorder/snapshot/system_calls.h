// The system calls that threads sleep in, other than futex: their names, files and timeouts.
#pragma once
#include "recorder/snapshot/look.h"

void system_call_describe(const struct process_reading *reading, struct thread_look *thread);

// What a descriptor's link in /proc says, or NULL. It never asks the file's own file system, which
// may be what hangs.
char *descriptor_name(int pid, int fd);

static inline pipe_end pipe_end_named(const char *name, bool is_written)
{
    return hash_bytes(name, strlen(name)) << 1 | is_written;
}
