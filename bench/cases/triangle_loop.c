// A static schedule gives one thread the long rows of a triangle.
// kind: thread_imbalance
// names: eliminate_row
// gain: yes
// build: clang -O2 -g -fopenmp {src} -o {exe}
#include "planted.h"

#include <omp.h>

NAMED void eliminate_row(int row)
{
    burn(row * row / 400.0);
}

int main(int argc, char **argv)
{
    omp_set_schedule(omp_sched_static, IS_FIXED ? 1 : 0);
    for (int sweep = 0; sweep < 30; sweep++) {
#pragma omp parallel for schedule(runtime) num_threads(2)
        for (int row = 0; row < 40; row++)
            eliminate_row(row);
    }
}
