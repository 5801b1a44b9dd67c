// What the planted cases share. Work is a macro, so that it has no frame of its own, not even an
// inlined one.
#pragma once
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
#define IS_FIXED (argc > 1 && !strcmp(argv[1], "fixed"))
#define NO_TAIL_CALL() __asm__ volatile("")

INLINED double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

#define burn(ms)                                            \
    ({                                                      \
        volatile double x = 1;                              \
        for (double end = cpu_ms() + (ms); cpu_ms() < end;) \
            for (int i = 0; i < 20000; i++)                 \
                x = x * 1.0000001 + 1e-9;                   \
    })

// Stands for work where a case has more ranks than the machine has cores.
#define nap(ms)            \
    ({                     \
        usleep((ms)*1000); \
        NO_TAIL_CALL();    \
    })

#ifdef MPI_VERSION
static int rank, ranks;

INLINED void start_mpi(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

INLINED void reduce_all(void)
{
    double mine = 1, sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
#endif
