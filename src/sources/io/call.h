// What all hooks on I/O do around the real call. Everything is worked out afterwards, so a call
// that is cancelled or never returns leaves nothing half done.
#pragma once
#include <errno.h>

#include "agent/blocking.h"
#include "sources/io/files.h"

#define CALLER ((uintptr_t)__builtin_return_address(0))

// One for each hook.
struct io_function {
    struct hook *hook;
    const char *name; // without the 64, or the private prefix
    struct wire_tally *unsliced;
    uint32_t generation;
};

struct io_call {
    struct io_function *function;
    uint64_t caller;
    struct thread *thread; // NULL if it is not recorded
    struct interval time;
    long result;
    int error;
};

// Calls the original.
static ALWAYS_INLINE void io_call_make(struct io_call *call, const long *words)
{
    struct thread *thread = agent.options.io ? io_thread() : NULL;
    call->result = blocking_call_timed(call->function->hook, words, &call->time);
    call->thread = thread == this_lanes->thread && thread && thread_is_recording(thread) &&
                           call->time.start_ticks >= agent.joined_ticks
                       ? thread
                       : NULL;
}

static ALWAYS_INLINE struct io_charge io_call_charge(const struct io_call *call,
                                                     struct wire_tally *file)
{
    return (struct io_charge){
        file, tally_near(call->thread, TALLY_IO_SITE, 0, 0, call->caller, call->time.end_ticks),
        call->time.end_ticks - call->time.start_ticks, call->error != 0};
}

// If true, add the call's own arguments and then call io_slice_end. Otherwise it has been counted.
bool io_slice_begin(const struct io_call *call, const struct wire_tally *file,
                    struct arguments *arguments);
void io_slice_end(const struct io_call *call, struct arguments *arguments);
