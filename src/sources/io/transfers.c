// The calls that move data.
#include <sys/uio.h>

#include "sources/io/call.h"

enum { WRITES = 1, AT_OFFSET = 2, VECTORED = 4 };

// The vectors are read only after a success, since they may be a bad pointer.
static uint64_t requested_bytes(const struct io_call *call, const long *words, unsigned traits)
{
    if (!(traits & VECTORED))
        return (uint64_t)words[2];
    uint64_t bytes = 0;
    for (int i = 0; call->result >= 0 && i < (int)words[2]; i++)
        bytes += ((const struct iovec *)words[1])[i].iov_len;
    return bytes;
}

// The position is followed by adding up. Where others may move it, the kernel is asked instead, but
// only for a slice. It gives the offset at which the transfer began, or -1.
static int64_t advance(struct descriptor *descriptor, uint64_t bytes)
{
    if (!descriptor || !descriptor->has_position)
        return -1;
    descriptor->position += bytes;
    return (int64_t)(descriptor->position - bytes);
}

static ALWAYS_INLINE struct channel_use use_of(struct descriptor *descriptor, int fd, bool writes)
{
    return (struct channel_use){
        .channel = descriptor ? &descriptor->channel : NULL, .fd = fd, .writes = writes};
}

// The hook comes here by a tail jump, so the caller is the program's. That also saves a return,
// which the processor mispredicts after a system call.
static NOINLINE long transfer(long a, long b, long c, long d, long e, struct io_function *function)
{
    const long words[] = {a, b, c, d, e, 0};
    unsigned traits = function->traits;
    int fd = (int)a;
    struct thread *thread = agent.options.io ? io_thread() : NULL;
    struct descriptor *descriptor = thread ? descriptor_find(thread, fd) : NULL;
    struct io_call call = {.function = function, .caller = CALLER};
    struct channel_use use = use_of(descriptor, fd, traits & WRITES);
    io_call_transfer(&call, thread, words, &use, 1);
    uint64_t bytes = (uint64_t)MAX(call.result, 0);
    bool is_positioned = traits & AT_OFFSET && words[3] != -1;
    int64_t offset = is_positioned                 ? words[3]
                     : thread == thread_recorded() ? advance(descriptor, bytes)
                                                   : -1;
    if (!call.thread)
        return call.result;
    call.error = call.result < 0 ? errno : 0;
    struct io_charge charge = io_call_charge(&call, descriptor ? descriptor->file : NULL);
    charge_transfer(&charge, descriptor, traits & WRITES, offset, bytes);

    struct arguments arguments;
    if (!io_slice_begin(&call, charge.file, &arguments))
        return call.result;
    if (!is_positioned && offset >= 0 && descriptor->is_shared) {
        descriptor->transferred_to = descriptor_position(descriptor, fd);
        offset = (int64_t)excess(descriptor->transferred_to, bytes);
    }
    ADD_ARGUMENT(&arguments, ARG_FD, ARGUMENT_INT, (int64_t)fd);
    if (offset >= 0 || is_positioned)
        ADD_ARGUMENT(&arguments, ARG_OFFSET, ARGUMENT_INT, offset);
    ADD_ARGUMENT(&arguments, ARG_SIZE, ARGUMENT_UINT, requested_bytes(&call, words, traits));
    io_slice_end(&call, &arguments);
    return call.result;
}

// Without I/O being recorded, these still charge the time that they sleep.
#define TRANSFER(function, shown_name, its_traits)                                   \
    HOOK(long, function, (long a, long b, long c, long d, long e), IN_LIBC,          \
         .reports = &agent.options.io, .waits_for = WAITS_FOR_DESCRIPTOR)            \
    {                                                                                \
        static struct io_function own = {                                            \
            .hook = &hook_##function, .name = (shown_name), .traits = (its_traits)}; \
        return transfer(a, b, c, d, e, &own);                                        \
    }

// Where the call was given an offset, it has moved that on instead of the position.
static int64_t copied_from(struct descriptor *descriptor, long offset_place, long result)
{
    if (!offset_place)
        return advance(descriptor, (uint64_t)MAX(result, 0));
    return result >= 0 ? *(const int64_t *)offset_place - result : -1;
}

// The two files share the call's time.
static NOINLINE long copy(const long *words, struct io_function *function, const long *ends,
                          uint64_t caller)
{
    enum { FROM_FD, FROM_OFFSET, TO_FD, TO_OFFSET, SIZE };
    struct thread *thread = io_thread();
    struct descriptor *from = thread ? descriptor_find(thread, (int)ends[FROM_FD]) : NULL,
                      *to = thread ? descriptor_find(thread, (int)ends[TO_FD]) : NULL;
    struct io_call call = {.function = function, .caller = caller};
    const struct channel_use uses[] = {use_of(from, (int)ends[FROM_FD], false),
                                       use_of(to, (int)ends[TO_FD], true)};
    io_call_transfer(&call, thread, words, uses, COUNT_OF(uses));
    if (thread != thread_recorded())
        return call.result;
    int64_t from_offset = copied_from(from, ends[FROM_OFFSET], call.result),
            to_offset = copied_from(to, ends[TO_OFFSET], call.result);
    if (!call.thread)
        return call.result;
    call.error = call.result < 0 ? errno : 0;
    struct io_charge reading = io_call_charge(&call, from ? from->file : NULL), writing = reading;
    writing.file = to ? to->file : NULL;
    reading.ticks -= writing.ticks /= 2;
    charge_transfer(&reading, from, false, from_offset, (uint64_t)MAX(call.result, 0));
    charge_transfer(&writing, to, true, to_offset, (uint64_t)MAX(call.result, 0));
    tally_add(reading.site, SITE_CALLS, UINT64_MAX);

    struct arguments arguments;
    if (!io_slice_begin(&call, reading.file, &arguments))
        return call.result;
    if (to)
        ADD_ARGUMENT(&arguments, ARG_NEW_PATH, ARGUMENT_NAME, to->file->key.name);
    if (from_offset >= 0)
        ADD_ARGUMENT(&arguments, ARG_OFFSET, ARGUMENT_INT, from_offset);
    ADD_ARGUMENT(&arguments, ARG_SIZE, ARGUMENT_UINT, ends[SIZE]);
    io_slice_end(&call, &arguments);
    return call.result;
}

#define COPY(function, ...)                                                                       \
    HOOK(long, function, WORDS, IN_LIBC, .wanted = &agent.options.io, ALWAYS_REPORTS,             \
         .waits_for = WAITS_FOR_DESCRIPTOR)                                                       \
    {                                                                                             \
        static struct io_function own = {.hook = &hook_##function, .name = #function};            \
        return copy((const long[]){a, b, c, d, e, f}, &own, (const long[]){__VA_ARGS__}, CALLER); \
    }

// The fortified forms end in these. The private ones are what libc calls for its own files.
// clang-format off
TRANSFER(read, "read", 0)                   TRANSFER(write, "write", WRITES)
TRANSFER(__read_nocancel, "read", 0)        TRANSFER(__write_nocancel, "write", WRITES)
TRANSFER(pread64, "pread", AT_OFFSET)       TRANSFER(pwrite64, "pwrite", WRITES | AT_OFFSET)
TRANSFER(__pread64_nocancel, "pread", AT_OFFSET)
TRANSFER(readv, "readv", VECTORED)          TRANSFER(writev, "writev", WRITES | VECTORED)
TRANSFER(preadv64, "preadv", VECTORED | AT_OFFSET)    TRANSFER(pwritev64, "pwritev", WRITES | VECTORED | AT_OFFSET)
TRANSFER(preadv64v2, "preadv2", VECTORED | AT_OFFSET) TRANSFER(pwritev64v2, "pwritev2", WRITES | VECTORED | AT_OFFSET)
COPY(sendfile, b, c, a, 0, d) COPY(copy_file_range, a, b, c, d, e) COPY(splice, a, b, c, d, e)
    // clang-format on
