// Two threads hand an OpenMP lock back and forth, and each time one of them waits for it.
#include <omp.h>

#include "work.h"

#define ROUNDS 10

static omp_lock_t baton;
static _Atomic int turns, wanted;

static APART void hold(int turn, long ms)
{
    turns = turn + 1;
    while (wanted <= turn && turn < ROUNDS - 1)
        sleep_ms(1);
    sleep_ms(ms);
    omp_unset_lock(&baton);
}

int main(void)
{
    omp_init_lock(&baton);
#pragma omp parallel num_threads(2)
    for (int turn = omp_get_thread_num(); turn < ROUNDS; turn += 2) {
        while (turns < turn)
            sleep_ms(1);
        wanted = turn;
        if (!turn) {
            omp_set_lock(&baton); // first
            hold(turn, 200);
            continue;
        }
        omp_set_lock(&baton);
        hold(turn, 50);
    }
    return 0;
}
