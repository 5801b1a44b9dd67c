// Most of each step lies outside the parallel region.
// kind: serial_section
// names: assemble_matrix
// gain: yes
// build: cc -O2 -g -fopenmp {src} -o {exe}
#include "planted.h"

NAMED void assemble_matrix(double ms)
{
    burn(ms);
}
NAMED void smooth(void)
{
    burn(5);
}

int main(int argc, char **argv)
{
    for (int step = 0; step < 40; step++) {
        if (!IS_FIXED)
            assemble_matrix(30);
#pragma omp parallel num_threads(2)
        {
            if (IS_FIXED)
                assemble_matrix(15);
            smooth();
        }
    }
}
