// Steps in which one of two OpenMP threads or MPI ranks has 20 units of work, and the other 12.
// Each step is also a region and a request. Steps are long, since spinning slows a busy machine
// further.
#define _GNU_SOURCE
#include <kymo/user.h>
#ifdef WITH_MPI
#include <mpi.h>
#else
#include <omp.h>
#endif

#include "steady.h"

APART static void longer(void)
{
    STEADY_WORK(20);
}

APART static void shorter(void)
{
    STEADY_WORK(12);
}

int main(int count, char **words)
{
    int is_marked = count > 1;
#ifdef WITH_MPI
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    for (int step = 0; step < 64; step++) {
#ifdef WITH_MPI
        rank ? shorter() : longer();
        MPI_Barrier(MPI_COMM_WORLD);
        if (!rank)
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
