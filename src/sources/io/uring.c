// io_uring, through liburing. Most of that library is inline, so the two queues are read from its
// structure whenever one of its real functions is called. Completions stay there after the program
// has taken them, until their places are used again.
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/io/async.h"
#include "sources/io/call.h"

#define IN_LIBURING .modules = "liburing\0", .wanted = &agent.options.io

// The kernel's numbers and layouts, and liburing's.
enum {
    OP_READV = 1,
    OP_WRITEV,
    OP_FSYNC,
    OP_READ_FIXED,
    OP_WRITE_FIXED,
    OP_OPENAT = 18,
    OP_CLOSE,
    OP_READ = 22,
    OP_WRITE
};
enum { FIXED_FILE = 1, SKIPS_SUCCESS = 64, WIDE_SUBMISSIONS = 1 << 10, WIDE_COMPLETIONS = 1 << 11 };

struct submission {
    uint8_t code, flags;
    uint16_t priority;
    int32_t fd;
    uint64_t offset, address;
    uint32_t length, more_flags;
    uint64_t key, rest[3];
};

struct completion {
    uint64_t key;
    int32_t result;
    uint32_t flags;
};

struct ring {
    struct {
        const unsigned *head, *tail, *mask, *entries, *flags, *dropped, *array;
        const struct submission *items;
        unsigned first_new, end_new;
        uint64_t rest[4];
    } submissions;
    struct {
        const unsigned *head, *tail, *mask, *entries, *flags, *overflow;
        const struct completion *items;
        uint64_t rest[4];
    } completions;
    unsigned flags;
};

struct known_ring {
    unsigned submitted, completed; // how far we have read
    struct word_map fixed_files;
};

struct rings {
    uint32_t spinlock;
    struct word_map known;
};

PROCESS_STATE(struct rings, process_rings);

// With the spinlock taken. NULL without memory.
static struct known_ring *ring_find(struct rings *rings, const struct ring *ring)
{
    struct known_ring *known = word_map_find(&rings->known, (uintptr_t)ring);
    if (!known && (known = word_map_add(&rings->known, (uintptr_t)ring, sizeof *known)))
        *known = (struct known_ring){.submitted = ring->submissions.first_new,
                                     .completed = LOAD(*ring->completions.tail)};
    return known;
}

static void take_submission(struct thread *thread, const struct ring *ring,
                            const struct known_ring *known, const struct submission *item,
                            uint64_t caller)
{
    bool reads = item->code == OP_READ || item->code == OP_READV || item->code == OP_READ_FIXED,
         writes = item->code == OP_WRITE || item->code == OP_WRITEV || item->code == OP_WRITE_FIXED,
         is_fixed = item->flags & FIXED_FILE;
    if (item->code == OP_CLOSE)
        descriptor_forget(item->fd);
    if ((!reads && !writes && item->code != OP_FSYNC) || !thread_is_recording(thread))
        return;
    struct wire_tally *const *fixed =
        is_fixed ? word_map_find(&known->fixed_files, (uint32_t)item->fd) : NULL;
    async_submit(thread,
                 (struct async_request){.queue = item->flags & SKIPS_SUCCESS ? 0 : (uintptr_t)ring,
                                        .key = item->key,
                                        .action = reads    ? ASYNC_READ
                                                  : writes ? ASYNC_WRITE
                                                           : ASYNC_SYNC,
                                        .fd = is_fixed ? -1 : item->fd,
                                        .file = fixed ? *fixed : NULL,
                                        .offset = (int64_t)item->offset,
                                        .bytes = item->code <= OP_WRITEV
                                                     ? vector_bytes(item->address, item->length)
                                                     : item->length},
                 caller, ticks_now());
}

enum purpose { FOR_WAITING, FOR_SUBMITTING, FOR_CLOSING };

static void read_ring(const struct ring *ring, enum purpose purpose, uint64_t caller)
{
    struct thread *thread = ring ? io_thread() : NULL;
    struct rings *rings = thread ? process_rings() : NULL;
    if (!rings || !ring->completions.tail)
        return;
    spinlock_acquire(&rings->spinlock);
    struct known_ring *known = ring_find(rings, ring);
    unsigned tail = LOAD(*ring->completions.tail), mask = *ring->completions.mask;
    if (known && tail - known->completed > mask + 1)
        known->completed = tail - mask - 1;
    for (; known && known->completed != tail; known->completed++) {
        const struct completion *item =
            &ring->completions
                 .items[(known->completed & mask) << !!(ring->flags & WIDE_COMPLETIONS)];
        async_complete(thread, (uintptr_t)ring, item->key, item->result);
    }
    mask = *ring->submissions.mask;
    if (known && ring->submissions.end_new - known->submitted > mask + 1)
        known->submitted = ring->submissions.first_new;
    for (; known && purpose == FOR_SUBMITTING && known->submitted != ring->submissions.end_new;
         known->submitted++)
        take_submission(thread, ring, known,
                        &ring->submissions.items[(known->submitted & mask)
                                                 << !!(ring->flags & WIDE_SUBMISSIONS)],
                        caller);
    if (known && purpose == FOR_CLOSING) {
        word_map_free(&known->fixed_files);
        word_map_remove(&rings->known, known);
    }
    spinlock_release(&rings->spinlock);
}

static NOINLINE long observe(const struct hook_call *hooked, enum purpose purpose)
{
    const long *words = hooked->words;
    uint64_t caller = hooked->caller;
    struct io_function function = {.hook = &hooked->copy->hook, .name = hooked->copy->hook.name};
    struct io_call call = {.function = &function, .caller = caller};
    read_ring((const struct ring *)words[0], purpose, caller);
    io_call_make(&call, words, WAIT_UNKNOWN);
    long result = call.result;
    call.result = MAX((int)result, -1);
    call.error = (int)result < 0 && purpose != FOR_CLOSING ? -(int)result : 0;
    struct arguments arguments;
    if (call.thread && io_slice_begin(&call, NULL, &arguments))
        io_slice_end(&call, &arguments);
    if (purpose != FOR_CLOSING)
        read_ring((const struct ring *)words[0], FOR_WAITING, caller);
    return result;
}

#define URING(function, purpose)                                                        \
    HOOK_EVERY_COPY(function, IN_LIBURING, ALWAYS_REPORTS, .waits_for = WAITS_FOR_TIME) \
    {                                                                                   \
        return observe(call, purpose);                                                  \
    }

static long register_files(long result, const struct ring *ring, long first, const int *fds,
                           long count)
{
    struct thread *thread = (int)result >= 0 ? io_thread() : NULL;
    struct rings *rings = thread ? process_rings() : NULL;
    if (!rings)
        return result;
    spinlock_acquire(&rings->spinlock);
    struct known_ring *known = ring_find(rings, ring);
    for (unsigned i = 0; known && i < (unsigned)count; i++) {
        const struct descriptor *descriptor = descriptor_find(thread, fds[i]);
        struct wire_tally **place =
            descriptor ? word_map_add(&known->fixed_files, (unsigned)first + i, sizeof(void *))
                       : NULL;
        if (place)
            *place = descriptor->file;
    }
    spinlock_release(&rings->spinlock);
    return result;
}

#define REGISTERS(function, first, fds, count)                                               \
    HOOK_EVERY_COPY(function, IN_LIBURING)                                                   \
    {                                                                                        \
        return register_files(hook_call_original(call), (const struct ring *)call->a, first, \
                              (const int *)call->fds, call->count);                          \
    }

// clang-format off
URING(io_uring_submit, FOR_SUBMITTING) URING(io_uring_submit_and_wait, FOR_SUBMITTING)
URING(io_uring_submit_and_wait_timeout, FOR_SUBMITTING) URING(io_uring_submit_and_get_events, FOR_SUBMITTING)
URING(io_uring_wait_cqes, FOR_WAITING) URING(__io_uring_get_cqe, FOR_WAITING) URING(io_uring_queue_exit, FOR_CLOSING)
REGISTERS(io_uring_register_files, 0, b, c) REGISTERS(io_uring_register_files_tags, 0, b, d)
REGISTERS(io_uring_register_files_update, call->b, c, d) REGISTERS(io_uring_register_files_update_tag, call->b, c, e)
    // clang-format on
