// The kernel's own asynchronous I/O, through libaio.
#include <linux/aio_abi.h>

#include "sources/io/async.h"
#include "sources/io/call.h"

#define IN_LIBAIO .modules = "libaio\0", .wanted = &agent.options.io, ALWAYS_REPORTS

static void take_submitted(const struct io_call *call, long context, uint64_t address,
                           const struct iocb *block)
{
    unsigned code = block->aio_lio_opcode;
    bool is_vectored = code == IOCB_CMD_PREADV || code == IOCB_CMD_PWRITEV,
         syncs = code == IOCB_CMD_FSYNC || code == IOCB_CMD_FDSYNC;
    if (!is_vectored && !syncs && code != IOCB_CMD_PREAD && code != IOCB_CMD_PWRITE)
        return;
    async_submit(call->thread,
                 (struct async_request){
                     .queue = (uint64_t)context,
                     .key = address,
                     .action = syncs                                               ? ASYNC_SYNC
                               : code == IOCB_CMD_PREAD || code == IOCB_CMD_PREADV ? ASYNC_READ
                                                                                   : ASYNC_WRITE,
                     .fd = (int)block->aio_fildes,
                     .file = NULL,
                     .offset = block->aio_offset,
                     .bytes = is_vectored ? vector_bytes(block->aio_buf, block->aio_nbytes)
                                          : block->aio_nbytes},
                 call->caller, call->time.start_ticks);
}

static NOINLINE long observe(const struct hook_call *hooked, bool submits)
{
    const long *words = hooked->words;
    struct io_function function = {.hook = &hooked->copy->hook, .name = hooked->copy->hook.name};
    struct io_call call = {.function = &function, .caller = hooked->caller};
    io_call_make(&call, words, WAIT_UNKNOWN);
    long result = call.result;
    if (!call.thread)
        return result;
    call.result = MAX((int)result, -1);
    call.error = (int)result < 0 ? -(int)result : 0;
    struct arguments arguments;
    if (io_slice_begin(&call, NULL, &arguments))
        io_slice_end(&call, &arguments);
    // Another thread may have reaped a block and freed it by now, so it is read with care.
    for (long i = 0; i < call.result; i++) {
        struct iocb block;
        uint64_t address = submits ? ((const uint64_t *)words[2])[i] : 0;
        const struct io_event *event = (const struct io_event *)words[3] + i;
        if (!submits)
            async_complete(call.thread, (uint64_t)words[0], event->obj, event->res);
        else if (memory_read_safely(&block, address, sizeof block))
            take_submitted(&call, words[0], address, &block);
    }
    return result;
}

#define AIO(function, submits)                                        \
    HOOK_EVERY_COPY(function, IN_LIBAIO, .waits_for = WAITS_FOR_TIME) \
    {                                                                 \
        return observe(call, submits);                                \
    }

AIO(io_submit, true)
AIO(io_getevents, false)
AIO(io_pgetevents, false)
