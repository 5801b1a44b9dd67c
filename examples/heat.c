// Heat spreading over a plate, with two faults for a profiler to find: one thread gets three
// quarters of the rows, and the convergence check walks the grid across its rows.
#include <kymo/user.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

enum { SIDE = 1024, STEPS = 150, THREADS = 2 };

static double grids[2][SIDE][SIDE];
static pthread_barrier_t step_done;

__attribute__((noinline)) static void relax_rows(int step, int first, int end)
{
    double(*from)[SIDE] = grids[step % 2], (*to)[SIDE] = grids[1 - step % 2];
    for (int row = first; row < end; row++)
        for (int column = 1; column < SIDE - 1; column++)
            to[row][column] = (from[row - 1][column] + from[row + 1][column] +
                               from[row][column - 1] + from[row][column + 1]) /
                              4;
}

__attribute__((noinline)) static double largest_change(void)
{
    double largest = 0;
    for (int column = 0; column < SIDE; column++)
        for (int row = 0; row < SIDE; row++)
            largest = fmax(largest, fabs(grids[0][row][column] - grids[1][row][column]));
    return largest;
}

static void *solve(void *is_first)
{
    for (int step = 0; step < STEPS; step++) {
        kymo_region_begin("time step");
        relax_rows(step, is_first ? 1 : SIDE * 3 / 4, is_first ? SIDE * 3 / 4 : SIDE - 1);
        pthread_barrier_wait(&step_done);
        if (is_first && step % 3 == 0)
            kymo_counter("largest change", largest_change());
        pthread_barrier_wait(&step_done);
        kymo_region_end("time step");
    }
    return NULL;
}

int main(void)
{
    for (int column = 0; column < SIDE; column++)
        grids[0][0][column] = grids[1][0][column] = 100;
    pthread_t helper;
    pthread_barrier_init(&step_done, NULL, THREADS);
    pthread_create(&helper, NULL, solve, NULL);
    solve(&helper);
    pthread_join(helper, NULL);
    printf("ten rows from the hot edge: %.2f degrees\n", grids[0][10][SIDE / 2]);
    return 0;
}
