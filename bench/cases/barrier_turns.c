// Two threads take turns at being late for a barrier.
// kind: thread_imbalance
// names: refine_cells
// gain: yes
// build: cc -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <pthread.h>

static pthread_barrier_t barrier;
static bool is_fixed;

NAMED void refine_cells(double ms)
{
    burn(ms);
}

static void *work(void *me)
{
    for (long step = 0; step < 50; step++) {
        refine_cells(is_fixed ? 16 : step % 2 == (long)me ? 30 : 2);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t other;
    is_fixed = IS_FIXED;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&other, NULL, work, (void *)1);
    work(NULL);
    pthread_join(other, NULL);
}
