// OpenMP constructs with known counts and waits.
#include <omp.h>
#include <string.h>

#include "planted.h"

omp_lock_t guard;
static _Atomic int taken;
static _Atomic long sum;

static APART void skewed(void)
{
    long long work_ns[2] = {0}, start_ns = now_ns();
    for (int round = 0; round < 2; round++) {
#pragma omp parallel num_threads(2) // skewed
        {
            long long own_start_ns = now_ns();
            sleep_ms(omp_get_thread_num() ? 150 : 50);
            work_ns[omp_get_thread_num()] += now_ns() - own_start_ns;
        }
    }
    tell_ns("wait", 2 * (now_ns() - start_ns) - work_ns[0] - work_ns[1]);
    tell_ns("imbalance", (work_ns[1] - work_ns[0]) / 2);
}

static APART void constructs(void)
{
#pragma omp parallel num_threads(2) // constructs
    {
#pragma omp for schedule(dynamic)
        for (int i = 0; i < 100; i++)
            sum += i;
#pragma omp sections
        {
#pragma omp section
            sum++;
#pragma omp section
            sum++;
        }
        if (omp_get_thread_num() == 0) {
            omp_set_lock(&guard); // holder
            taken = 1;
            sleep_ms(150);
        } else {
            while (!taken)
                sleep_ms(1);
            TIMED("guard", omp_set_lock(&guard));
        }
        omp_unset_lock(&guard);
#pragma omp critical
        sum++;
#pragma omp barrier
#pragma omp single nowait
        for (int i = 0; i < 20; i++) {
#pragma omp task firstprivate(i) // task
            {
                sleep_ms(5);
                sum += i;
            }
        }
    }
    taken = 0;
}

static long fibonacci(int n)
{
    long a = n, b = 0;
    if (n < 2)
        return n;
#pragma omp task shared(a) untied
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static void many(void)
{
    long total = 0;
    for (int i = 0; i < 100000; i++) {
#pragma omp parallel num_threads(1) // many
        sum++;
    }
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
#pragma omp parallel num_threads(2) reduction(task, + : total) // nested
        {
#pragma omp task in_reduction(+ : total)
            total += 0;
        }
#pragma omp single
        {
            sum += fibonacci(12);
#pragma omp taskloop grainsize(10)
            for (int i = 0; i < 100; i++)
                sum += i;
        }
    }
}

int main(int count, char **words)
{
    omp_init_lock(&guard);
    if (count > 1 && strcmp(words[1], "many") == 0) {
        many();
    } else {
        skewed();
        constructs();
    }
    tell_ns("sum", sum);
    return 0;
}
