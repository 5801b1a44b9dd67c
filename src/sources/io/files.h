// Knows which file a descriptor or a path stands for, and keeps each file's totals.
//
// A descriptor is looked up in /proc when it is opened or first used, which covers dup, chdir, fork
// and exec alike, and is forgotten when it is closed.
#pragma once
#include "agent/spans.h"
#include "agent/tally.h"

struct descriptor {
    struct wire_tally *file; // NULL if it is not known; its name is the path
    uint32_t epoch;
    bool has_position;
    bool is_shared; // others may move its position, or it appends
    uint64_t position;
    uint64_t transferred_to; // where the last read or write ended
};

// NULL if the thread is not recorded, or is a child on its parent's memory.
struct thread *io_thread_slowly(void);

static ALWAYS_INLINE struct thread *io_thread(void)
{
    struct thread *thread = this_lanes->thread;
    return LIKELY(thread && !thread->may_be_lent) ? thread : io_thread_slowly();
}

// NULL if it is not open.
struct descriptor *descriptor_find(struct thread *thread, int fd);
// `given` is what it was opened by, from the current folder; or NULL.
struct descriptor *descriptor_opened(struct thread *thread, int fd, const char *given,
                                     bool appends);
void descriptor_forget(int fd);
// Asks the kernel if others may have moved it.
uint64_t descriptor_position(struct descriptor *descriptor, int fd);

// `path` must be readable. Symbolic links in it are not followed.
struct wire_tally *file_at(struct thread *thread, int dir_fd, const char *path);

struct io_charge {
    struct wire_tally *file, *site; // the file may be NULL
    uint64_t ticks;
    bool failed;
};

void charge_metadata(const struct io_charge *charge, unsigned counted_as, unsigned timed_as);
// `offset` is negative where there is none.
void charge_transfer(const struct io_charge *charge, struct descriptor *descriptor, bool writes,
                     int64_t offset, uint64_t bytes);
