// A background thread has most of the CPU time, but nobody waits for it.
// kind: serial_section|hot_function|hot_loop|sleeping
// names: wait_for_licence
// build: cc -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <pthread.h>

NAMED void scrub_cache(void)
{
    burn(10);
}
NAMED void wait_for_licence(double ms)
{
    nap(ms);
}
NAMED void render(void)
{
    burn(6);
}

static void *scrub(void *unused)
{
    for (;;)
        scrub_cache();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t scrubber;
    pthread_create(&scrubber, NULL, scrub, NULL);
    for (int frame = 0; frame < 50; frame++) {
        wait_for_licence(IS_FIXED ? 0 : 25);
        render();
    }
}
