// With LIBRARY, a library in which only the caller of a parallel region is exported.
#include <time.h>

int solve(void);

#ifdef LIBRARY
int solve(void)
{
    int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
    {
        for (struct timespec used = {0}; !used.tv_sec && used.tv_nsec < 100000000;)
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        threads++;
    }
    return threads;
}
#else
int main(void)
{
    return solve() != 2;
}
#endif
