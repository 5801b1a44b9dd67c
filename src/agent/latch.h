// A lock for a few instructions, for sources whose calls may not be made in signal handlers anyway.
#pragma once
#include "bare/sys.h"

static ALWAYS_INLINE void latch_take(uint32_t *latch)
{
    // Sleeping rather than yielding lets a holder of lower priority run.
    for (unsigned tries = 0; UNLIKELY(EXCHANGE(*latch, 1)); tries++)
        if (tries > 100)
            sys_futex_wait(latch, 1, 20 * NS_PER_US);
}

static ALWAYS_INLINE void latch_release(uint32_t *latch)
{
    STORE(*latch, 0);
}
