// Steps in which one of two OpenMP threads or MPI ranks has three times the work. Each step is also
// a region and a request.
#include <kymo/user.h>
#ifdef WITH_MPI
#include <mpi.h>
#else
#include <omp.h>
#endif

#include "work.h"

#define SPIN(steps)                                    \
    for (unsigned long i_ = (steps), x_ = 3; i_; i_--) \
    __asm__ volatile("imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(x_))

APART static void longer(void)
{
    SPIN(900000);
}

APART static void shorter(void)
{
    SPIN(300000);
}

int main(int count, char **words)
{
    int is_marked = count > 1;
#ifdef WITH_MPI
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    for (int step = 0; step < 1200; step++) {
#ifdef WITH_MPI
        rank ? shorter() : longer();
        MPI_Barrier(MPI_COMM_WORLD);
        kymo_progress("step");
#else
        if (is_marked) {
            kymo_latency_begin("request");
            kymo_region_begin(words[1]);
        }
#pragma omp parallel num_threads(2)
        omp_get_thread_num() ? shorter() : longer();
        if (is_marked) {
            kymo_region_end(words[1]);
            kymo_latency_end("request");
        }
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return is_marked > 1;
}
