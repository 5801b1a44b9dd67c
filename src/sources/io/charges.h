// Adds a call to the totals of its site and of its file.
#pragma once
#include "sources/io/files.h"

struct io_charge {
    struct wire_tally *file, *site; // the file may be NULL
    uint64_t ticks;
    bool failed;
    uint64_t end_ticks;
};

// Threads may race here, and any of their times will do.
static ALWAYS_INLINE void file_extend_period(struct wire_tally *file, unsigned period,
                                             uint64_t ticks, uint64_t end_ticks)
{
    if (UNLIKELY(!file->values[period] || end_ticks - ticks < file->values[period]))
        file->values[period] = end_ticks - ticks;
    file->values[period + 1] = end_ticks;
}

void charge_metadata(const struct io_charge *charge, unsigned counted_as, unsigned timed_as);
// `offset` is negative where there is none.
void charge_transfer(const struct io_charge *charge, struct descriptor *descriptor, bool writes,
                     int64_t offset, uint64_t bytes);
