// Bodies attract each other. Each pair is computed once, so early bodies have more pairs than late
// ones. Unless --fixed is given, each rank takes one block of bodies.
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { BODIES = 4000, STEPS = 12 };

static double position[BODIES], force[BODIES];

static __attribute__((noinline)) void add_forces(int body)
{
    for (int other = body + 1; other < BODIES; other++) {
        double distance = position[other] - position[body];
        double pull = distance / pow(distance * distance + 1, 1.5);
        force[body] += pull;
        force[other] -= pull;
    }
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    bool is_fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
    for (int body = 0; body < BODIES; body++)
        position[body] = body;
    for (int step = 0; step < STEPS; step++) {
        memset(force, 0, sizeof force);
        for (int body = 0; body < BODIES; body++)
            if (rank == (is_fixed ? body % ranks : body * ranks / BODIES))
                add_forces(body);
        MPI_Allreduce(MPI_IN_PLACE, force, BODIES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int body = 0; body < BODIES; body++)
            position[body] += force[body] / 100;
    }
    if (rank == 0)
        printf("the first body is at %.3f\n", position[0]);
    MPI_Finalize();
    return 0;
}
