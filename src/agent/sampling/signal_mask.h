// The calling thread's real signal mask, in the kernel's form: one word.
#pragma once
#include <signal.h>

#include "bare/sys.h"

// What signals_block_all gives if a sandbox forbade it. The kernel reports no mask with this bit.
#define MASK_UNCHANGED (UINT64_C(1) << (SIGKILL - 1))

static inline uint64_t signal_bit(int number)
{
    return number > 0 && number < NSIG ? UINT64_C(1) << (number - 1) : 0;
}

static inline void signals_set_mask(uint64_t mask)
{
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

// Always a pair. A sandbox may forbid both, but cannot come between them.
uint64_t signals_block_all(void);
void signals_restore(uint64_t mask);
