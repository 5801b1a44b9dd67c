// Futexes that are used through libc's `syscall`, as by C++20, Rust and TBB.
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "agent/notifiers.h"
#include "sources/waits/blocking.h"
#include "sources/waits/stamps.h"

#define FUTEX_LOCK_PI_2 13 // Linux 5.14

// Many programs leave out the flag for a futex that is private all the same, so both keys count.
static void stamp_futex(uint64_t address, bool may_be_shared)
{
    struct wake wake = wake_now();
    stamp_write(key_of_address(address), wake, 0);
    if (may_be_shared)
        stamp_write(key_of_shared_address(address), wake, 0);
}

static void wait_on_futex(struct futex_call *call, bool may_be_shared)
{
    const long *words = call->words;
    struct wait_report wait = {
        .kind = WAIT_FUTEX, .object = (uint64_t)words[0], .caller = call->caller};
    blocking_enter(call->hook, &wait);
    call->result = ((long (*)(long, ...))call->hook->original)(
        SYS_futex, words[0], words[1], words[2], words[3], words[4], words[5]);
    call->is_made = true;
    if (!blocking_leave(&wait))
        return;
    if (call->result < 0)
        wait.kind = errno == ETIMEDOUT ? WAIT_TIMEOUT : errno == EINTR ? WAIT_FUTEX : WAIT_UNKNOWN;
    else if (!(wait.wake = wake_of(wait.object, wait.start_ticks)).thread && may_be_shared)
        wait.wake = stamp_read(key_of_shared_address(wait.object), wait.start_ticks);
    blocking_account(&wait);
}

static void take_futex(struct futex_call *call)
{
    if (!agent.options.wait_threshold_ticks)
        return;
    bool may_be_shared = !(call->words[1] & FUTEX_PRIVATE_FLAG);
    switch ((int)call->words[1] & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI_2:
        wait_on_futex(call, may_be_shared);
        break;
    default:
        stamp_futex((uint64_t)call->words[0], may_be_shared);
    }
}
ON(futex_call, take_futex, IN_EVERY_SESSION);
