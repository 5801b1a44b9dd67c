// Inside one long region, a single thread prepares each step.
// kind: serial_section|thread_imbalance
// names: update_boundary
// gain: yes
// build: cc -O2 -g -fopenmp {src} -o {exe}
#include "planted.h"

NAMED void update_boundary(double ms)
{
    burn(ms);
}
NAMED void update_interior(void)
{
    burn(8);
}

int main(int argc, char **argv)
{
#pragma omp parallel num_threads(2)
    for (int step = 0; step < 40; step++) {
        if (IS_FIXED)
            update_boundary(14);
        else {
#pragma omp single
            update_boundary(28);
        }
        update_interior();
#pragma omp barrier
    }
}
