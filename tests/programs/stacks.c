// Stacks that are hard to walk. The first argument chooses one.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

APART static int descend(int depth)
{
    if (depth)
        return descend(depth - 1) + 1;
    BURN_MS(500);
    return 0;
}

APART static void in_handler(int number)
{
    (void)number;
    BURN_MS(200);
}

APART static void read_clock(void)
{
    struct timespec now;
    for (long end = thread_cpu_us() + 300000; thread_cpu_us() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

APART static int run_generated(void)
{
    // Sets up a frame, and counts down from its argument.
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                         0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    void *memory =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = memory == MAP_FAILED ? NULL : fopen(path, "w");
    if (!map)
        return 1;
    memcpy(memory, code, sizeof code);
    fprintf(map, "%lx %zx generated code\n", (unsigned long)memory, sizeof code);
    fclose(map);
    puts(path);
    for (long end = thread_cpu_us() + 200000; thread_cpu_us() < end;)
        ((void (*)(long))memory)(1000000);
    return 0;
}

APART int main(int count, char **words)
{
    if (count == 3)
        return descend((int)strtol(words[2], NULL, 10)) < 0;
    if (strcmp(words[1], "signal") == 0) {
        signal(SIGUSR1, in_handler);
        return raise(SIGUSR1);
    }
    if (strcmp(words[1], "jit") == 0)
        return run_generated();
    read_clock();
    return 0;
}
