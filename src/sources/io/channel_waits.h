// Tells what a call on a descriptor waited for, and who ended that.
//
// A writer stamps a stream's data, and a reader its space, for the length of the call. The other
// end has waited for them if it slept meanwhile.
#pragma once
#include "sources/io/channel.h"
#include "sources/waits/blocking.h"

// One descriptor of a call.
struct channel_use {
    struct channel *channel; // NULL if it is not known
    int fd;
    bool writes;
};

// Before the call: gives the wait the kind and object that it has if it never ends. True for
// a stream.
bool channel_expect(const struct channel_use *use, struct wait_report *wait);
// After blocking_enter, and after blocking_leave. For streams only.
void channel_stamp_begin(const struct channel_use *use, const struct wait_report *wait);
void channel_stamp_end(const struct channel_use *use, const struct wait_report *wait);
// Before the descriptor is closed, or its process exits.
void channel_stamp_close(struct channel *channel);

// If the descriptor's other end has acted during the wait, this fills in its kind, object and wake.
// Otherwise it gives it the kind of work that it was. `has_ended` says that the stream is closed.
bool channel_explain(const struct channel_use *use, struct wait_report *wait, bool has_ended);
// For a transfer that may have slept: explains it, and accounts for it.
void channel_account(const struct channel_use *uses, size_t count, struct wait_report *wait,
                     long result);

// Calls the original with all of the above. Files pass with a few tests.
static ALWAYS_INLINE long channel_call(const struct hook *hook, const long *words,
                                       const struct channel_use *uses, size_t count,
                                       struct wait_report *wait)
{
    unsigned streams = 0;
    for (size_t i = 0; i < count; i++) {
        if (uses[i].channel && uses[i].channel->type == CHANNEL_STORAGE)
            continue;
        streams |= (unsigned)channel_expect(&uses[i], wait) << i;
    }
    blocking_enter(hook, wait);
    for (size_t i = 0; i < count; i++)
        if (UNLIKELY(streams >> i & 1))
            channel_stamp_begin(&uses[i], wait);
    long result = blocking_original(hook, words);
    bool may_have_slept = blocking_leave(wait);
    for (size_t i = 0; i < count; i++)
        if (UNLIKELY(streams >> i & 1))
            channel_stamp_end(&uses[i], wait);
    if (may_have_slept)
        channel_account(uses, count, wait, (int)result);
    return result;
}

// Calls the original, which locks or unlocks the file of its first argument.
long file_lock_call(const struct hook *hook, const long *words, struct channel *channel,
                    struct wait_report *wait);
