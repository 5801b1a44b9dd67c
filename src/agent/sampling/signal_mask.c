#include "agent/sampling/signal_mask.h"

#include "bare/seccomp.h"

uint64_t signals_block_all(void)
{
    uint64_t all = UINT64_MAX, old = MASK_UNCHANGED;
    seccomp_enter();
    SYS(rt_sigprocmask, SIG_SETMASK, &all, &old, sizeof all);
    return old;
}

void signals_restore(uint64_t mask)
{
    if (!(mask & MASK_UNCHANGED))
        cpu_system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
    seccomp_leave();
}
