// Allocates too often for --heap to count it all under the cap, in known sizes.
#include <stdlib.h>

#include "work.h"

#define ROUNDS 100000

static void *volatile last;

static APART void tiny(void)
{
    free(last = malloc(24));
}

static APART void *kept(void)
{
    return last = calloc(10, 100);
}

static APART void huge(void)
{
    free(last = malloc(2 << 20));
}

static APART void resized(void)
{
    free(last = realloc(last = malloc(100), 3000));
}

// The rounds are all alike, which a sampler with a fixed step could fall into step with.
int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 20; i++)
            tiny();
        kept();
        resized();
        if (round % 1000 == 0)
            huge();
    }
    return 0;
}
