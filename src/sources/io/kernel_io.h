// What the kernel has counted for the calling thread: bytes through system calls, and to and from
// storage.
#pragma once
#include "agent/state.h"

struct kernel_io {
    uint64_t read, written, fetched, stored;
    uint64_t own_read; // what asking adds to the next answer
};

struct kernel_io kernel_io_read(void);

DECLARE_THREAD_FIELD(bool, has_made_io_call);
