// The latest events, held back in memory until it is known which of them deserve the disk.
#pragma once
#include "capture/merger.h"

struct held_chunk {
    uint64_t first_ns, last_ns, bytes;
};

struct backlog {
    struct merger merger;
    VEC(struct held_chunk) chunks;
    uint64_t bytes; // unpacked, as all bytes here are
};

// Copies the content.
void backlog_add(struct backlog *backlog, const struct chunk *chunk, struct bytes content);
// An estimate, which takes each chunk's events to be evenly spread.
double backlog_bytes_between(const struct backlog *backlog, uint64_t from_ns, uint64_t to_ns);
// The earliest time between the two from which so many bytes reach to the second.
uint64_t backlog_start_of_last(const struct backlog *backlog, double bytes, uint64_t from_ns,
                               uint64_t to_ns);
// After its merger has handed on the events before that time.
void backlog_forget_before(struct backlog *backlog, uint64_t ns);
void backlog_free(struct backlog *backlog);
