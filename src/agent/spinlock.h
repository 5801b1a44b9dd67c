// A lock for a few instructions, for sources whose calls may not be made in signal handlers anyway.
#pragma once
#include "bare/sys.h"

static ALWAYS_INLINE void spinlock_acquire(uint32_t *spinlock)
{
    // A holder that is running is done within 100 tries. Sleeping rather than yielding lets one of
    // lower priority run.
    for (unsigned tries = 0; UNLIKELY(EXCHANGE(*spinlock, 1)); tries++)
        if (tries > 100)
            sys_futex_wait(spinlock, 1, 20 * NS_PER_US);
}

static ALWAYS_INLINE void spinlock_release(uint32_t *spinlock)
{
    STORE(*spinlock, 0);
}
