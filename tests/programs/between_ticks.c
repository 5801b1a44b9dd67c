// Works in short bursts that begin just after the kernel's ticks, and end before the next.
#include "work.h"

APART static void burst(long us)
{
    for (long end_us = clock_us(CLOCK_MONOTONIC) + us; clock_us(CLOCK_MONOTONIC) < end_us;)
        for (volatile int i = 0; i < 1000; i = i + 1) {
        }
}

int main(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    long tick_us = tick.tv_nsec / 1000;
    // The coarse clock moves on a tick.
    for (long before_us = clock_us(CLOCK_MONOTONIC_COARSE);
         clock_us(CLOCK_MONOTONIC_COARSE) == before_us;) {
    }
    long phase_us = (clock_us(CLOCK_MONOTONIC) + tick_us / 10) % tick_us;
    while (thread_cpu_us() < 300000) {
        long next_us = ((clock_us(CLOCK_MONOTONIC) - phase_us) / tick_us + 1) * tick_us + phase_us;
        struct timespec next = {next_us / 1000000, next_us % 1000000 * 1000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        burst(tick_us / 2);
    }
    return 0;
}
