#include "launch/process/signals.h"

static uint64_t write_signals(void)
{
    return signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
}

uint64_t signals_before_write(void)
{
    uint64_t mask = signals_set_mask(ALL_SIGNALS);
    signals_set_mask(mask | write_signals());
    return mask;
}

void signals_after_write(uint64_t mask)
{
    for (siginfo_t info; signals_take(write_signals() & ~mask, &info);) {
    }
    signals_set_mask(mask);
}

void signals_ignore_job_notices(void)
{
    uint64_t kept = signal_bit(SIGTERM) | signal_bit(SIGINT) | signal_bit(SIGHUP) |
                    signal_bit(SIGCHLD) | signal_bit(SIGSEGV) | signal_bit(SIGBUS);
    for (int number = 1; number < NSIG; number++)
        if (!(kept & signal_bit(number)))
            signal(number, SIG_IGN);
}
