// Two threads that each need 200 ms of CPU time, at once.
#include <pthread.h>
#include <time.h>

static void *compute(void *unused)
{
    for (struct timespec used = {0}; !used.tv_sec && used.tv_nsec < 200000000;)
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return unused;
}

int main(void)
{
    pthread_t other;
    pthread_create(&other, NULL, compute, NULL);
    compute(NULL);
    return pthread_join(other, NULL);
}
