// Reads and writes that were submitted to a queue, and have not been seen to complete. Each counts
// with the size that it asked for, which is corrected when its result is seen.
#pragma once
#include "sources/io/files.h"

enum async_action { ASYNC_READ, ASYNC_WRITE, ASYNC_SYNC };

struct async_request {
    uint64_t queue, key; // of several with one key, the oldest is taken to complete first
    enum async_action action;
    int fd;
    struct wire_tally *file; // if NULL, that of `fd`
    int64_t offset;
    uint64_t bytes;
};

void async_submit(struct thread *thread, struct async_request request, uint64_t caller,
                  uint64_t ticks);
void async_complete(struct thread *thread, uint64_t queue, uint64_t key, int64_t result);
uint64_t vector_bytes(uint64_t vectors, uint64_t count);
