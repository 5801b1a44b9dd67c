// A team of four that gets stuck: one thread holds a lock, one wants it, and two wait at a barrier.
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

omp_lock_t grid_lock;

__attribute__((noipa)) static void rest(void)
{
    for (;;)
        pause();
}

int main(int count, char **words)
{
    static const char *const names[] = {"first", "holder", "wanter", "last"};
    int is_critical = count > 1 && strcmp(words[1], "critical") == 0;
    static _Atomic int is_held;
    omp_init_lock(&grid_lock);
#pragma omp parallel num_threads(4)
    {
        int number = omp_get_thread_num();
#pragma omp barrier
        pthread_setname_np(pthread_self(), names[number]);
        while (number == 2 && !is_held)
            usleep(1000);
        if ((number == 1 || number == 2) && is_critical) {
#pragma omp critical
            {
                is_held = 1;
                rest();
            }
        } else if (number == 1 || number == 2) {
            omp_set_lock(&grid_lock);
            is_held = 1;
            rest();
        }
        if (!is_critical) {
#pragma omp barrier
        }
    }
    return 1;
}
