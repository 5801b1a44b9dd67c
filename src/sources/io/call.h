// What all hooks on I/O do around the real call. Everything is worked out afterwards, so a call
// that is cancelled or never returns leaves nothing half done.
#pragma once
#include <errno.h>

#include "sources/io/channel_waits.h"
#include "sources/io/charges.h"
#include "sources/io/kernel_io.h"

// One for each hook.
struct io_function {
    struct hook *hook;
    const char *name; // without the 64, or the private prefix
    unsigned traits;  // of a transfer
    struct wire_tally *unsliced;
    uint32_t generation;
};

struct interval {
    uint64_t start_ticks, end_ticks;
};

struct io_call {
    struct io_function *function;
    uint64_t caller;
    struct thread *thread; // NULL if it is not recorded
    struct interval time;
    long result;
    int error;
};

static ALWAYS_INLINE void io_call_end(struct io_call *call, struct thread *thread,
                                      const struct wait_report *wait)
{
    call->time = (struct interval){.start_ticks = wait->start_ticks, .end_ticks = wait->end_ticks};
    call->thread = thread == thread_recorded() && thread && thread_is_recording(thread) &&
                           call->time.start_ticks >= agent.joined_ticks
                       ? thread
                       : NULL;
}

// Calls the original, which may sleep for that reason.
static ALWAYS_INLINE void io_call_make(struct io_call *call, const long *words, enum wait_kind kind)
{
    struct thread *thread = agent.options.io ? io_thread() : NULL;
    struct wait_report wait = {.kind = kind, .caller = call->caller};
    if (blocking_call_timed(call->function->hook, words, &wait, &call->result))
        blocking_account(&wait);
    io_call_end(call, thread, &wait);
}

// The same for a call that moves data through these descriptors. `thread` is io_thread(), or NULL.
static ALWAYS_INLINE void io_call_transfer(struct io_call *call, struct thread *thread,
                                           const long *words, const struct channel_use *uses,
                                           size_t count)
{
    struct wait_report wait = {.kind = WAIT_STORAGE, .caller = call->caller};
    call->result = channel_call(call->function->hook, words, uses, count, &wait);
    io_call_end(call, thread, &wait);
}

static ALWAYS_INLINE struct io_charge io_call_charge(const struct io_call *call,
                                                     struct wire_tally *file)
{
    return (struct io_charge){.file = file,
                              .site = tally_for_likely_stack(call->thread, TALLY_IO_SITE, 0, 0,
                                                             call->caller, call->time.end_ticks),
                              .ticks = call->time.end_ticks - call->time.start_ticks,
                              .failed = call->error != 0,
                              .end_ticks = call->time.end_ticks};
}

void io_function_prepare(struct io_function *function);
void io_slice_open(const struct io_call *call, const struct wire_tally *file,
                   struct arguments *arguments);

// If true, add the call's own arguments and then call io_slice_end. Otherwise it has been counted.
static ALWAYS_INLINE bool io_slice_begin(const struct io_call *call, const struct wire_tally *file,
                                         struct arguments *arguments)
{
    struct io_function *function = call->function;
    uint64_t ticks = call->time.end_ticks - call->time.start_ticks;
    *has_made_io_call(call->thread) = true;
    // A call that lasts as long as that is within the overhead cap by itself.
    if (ticks >= slice_period_ticks() || slice_is_affordable(call->thread, call->time.end_ticks)) {
        io_slice_open(call, file, arguments);
        return true;
    }
    if (UNLIKELY(LOAD(function->generation) != agent.generation))
        io_function_prepare(function);
    tally_count(function->unsliced, CALLS_TIME, ticks);
    tally_add(function->unsliced, CALLS_COUNT, 1);
    return false;
}

void io_slice_end(const struct io_call *call, struct arguments *arguments);
