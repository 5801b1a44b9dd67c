// Ways of using memory, sound and unsound. The first argument names one.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

#define MEGABYTE ((size_t)1 << 20)
#define STEPS 150

static char *volatile table, *volatile history[STEPS];

static APART void load_table(void)
{
    table = memset(malloc(200 * MEGABYTE), 1, 200 * MEGABYTE);
}

static APART void remember(int step)
{
    history[step] = memset(malloc(2 * MEGABYTE), 1, 2 * MEGABYTE); // what grows
}

static void grows_and_frees(void)
{
    load_table();
    for (int step = 0; step < STEPS; step++) {
        remember(step);
        sleep_ms(15);
    }
    for (int step = 0; step < STEPS; step++)
        free(history[step]);
}

static APART void fill(char *buffer, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += 256)
        ((volatile char *)buffer)[i] = 1; // where it faults
}

static void refaults(bool reuses)
{
    const size_t bytes = 40 * MEGABYTE;
    char *buffer = NULL;
    for (int round = 0; round < 30; round++) {
        if (!buffer) {
            buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(buffer, bytes, MADV_NOHUGEPAGE);
        }
        fill(buffer, bytes);
        if (!reuses) {
            munmap(buffer, bytes);
            buffer = NULL;
        }
    }
}

// The processor interrupts a long copy in the way that it reports a fault.
static void copies(void)
{
    char *volatile buffer = calloc(2, MEGABYTE);
    for (int round = 0; round < 5000; round++)
        memcpy(buffer + round % 2 * MEGABYTE, buffer + !(round % 2) * MEGABYTE, MEGABYTE / 4);
}

int main(int count, char **words)
{
    if (count != 2)
        return 2;
    if (strcmp(words[1], "grows") == 0)
        grows_and_frees();
    else if (strcmp(words[1], "copies") == 0)
        copies();
    else
        refaults(strcmp(words[1], "reuses") == 0);
    return 0;
}
