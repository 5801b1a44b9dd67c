// A team of two, in which thread 1 and thread 0 each make the other wait in every way there is.
// Flags order the threads, so the waits happen whatever the machine's load.
#include <omp.h>
#include <stdatomic.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define LATE_US 200000

static atomic_int stage;

static void await_stage(int wanted)
{
    while (stage < wanted)
        usleep(200);
}

static void be_late(int thread, int number)
{
    if (omp_get_thread_num() != thread) {
        stage = number;
        return;
    }
    await_stage(number);
    usleep(LATE_US);
}

static NAMED void at_barriers(void)
{
#pragma omp parallel num_threads(2)
    {
        be_late(0, 1);
#pragma omp barrier
        be_late(1, 2);
    }
}

static NAMED void at_lock(void)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num())
            await_stage(3);
#pragma omp critical
        if (!omp_get_thread_num()) {
            stage = 3;
            usleep(LATE_US);
        }
    }
}

static NAMED void at_tasks(void)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        stage = 4;
    } else {
        await_stage(4);
        usleep(LATE_US);
#pragma omp task
        {
            stage = 5;
            usleep(LATE_US);
        }
        await_stage(5);
#pragma omp taskwait
    }
}

static NAMED void at_last_end(void)
{
#pragma omp parallel num_threads(2)
    be_late(0, 6);
}

int main(void)
{
    at_barriers();
    usleep(LATE_US);
    at_lock();
    at_tasks();
    at_last_end();
}
