// Waits of different lengths in a strict rhythm. Prints how long each function really slept.
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#define NAP(name)                                                  \
    APART static long name(long us)                                \
    {                                                              \
        long start_us = clock_us(CLOCK_MONOTONIC);                 \
        nanosleep(&(struct timespec){.tv_nsec = 1000 * us}, NULL); \
        return clock_us(CLOCK_MONOTONIC) - start_us;               \
    }

NAP(first)
NAP(second)

int main(int count, char **words)
{
    long first_us = 0, second_us = 0;
    for (int i = 0; i < 300 && count == 3; i++) {
        first_us += first(strtol(words[1], NULL, 10));
        second_us += second(strtol(words[2], NULL, 10));
    }
    printf("%ld %ld\n", first_us, second_us);
    return 0;
}
