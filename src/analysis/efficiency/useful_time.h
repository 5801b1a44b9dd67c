// How much of their time the processes of a parallel run spent outside MPI and OpenMP's runtime.
// It comes from totals alone.
#pragma once
#include "analysis/summaries/profile.h"

struct useful_time {
    double outside_mpi_ns;  // of the thread that calls MPI most, or else of the first
    double threads;         // of its largest team; 1 without one
    double all_ns, most_ns; // outside both runtimes: of all its threads, and of the busiest
    double serial_ns;       // of `all_ns`, outside parallel regions
    double team_ns;         // in regions, times their threads
    double levelled_ns;     // the same if each region had lasted only as long as its busiest thread
};

// From the end of MPI_Init to the start of MPI_Finalize. Without MPI it is the life of the process
// that spent most time in parallel regions.
struct parallel_run {
    VEC(struct useful_time) processes; // none if the run has neither
    double length_ns;
    bool has_mpi, has_openmp;
    bool lacks_openmp; // its totals are of the whole run, and the report is not
};

void parallel_run_measure(struct parallel_run *run, const struct profile *profile);
void parallel_run_free(struct parallel_run *run);

// Whether it is one of the calls between which a job runs.
bool function_bounds_job(const struct known_function *function);
