// Memory grows all along, and is freed only at the end.
// options: --heap
// kind: growing_memory
// names: store_history
// build: cc -O2 -g {src} -o {exe}
#include "planted.h"

void *volatile config, *volatile history[200];

NAMED void read_config(void)
{
    config = malloc(100000);
}

NAMED void store_history(int slot)
{
    free(history[slot]);
    history[slot] = memset(malloc(1 << 20), 1, 1 << 20);
}

int main(int argc, char **argv)
{
    read_config();
    for (int step = 0; step < 200; step++) {
        nap(8);
        store_history(IS_FIXED ? 0 : step);
    }
    for (int slot = 0; slot < 200; slot++)
        free(history[slot]);
}
