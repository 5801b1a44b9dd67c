// A parallel region is opened for a few additions at a time.
// kind: runtime_overhead
// names: add_rows
// gain: yes
// build: cc -O2 -g -fopenmp {src} -o {exe}
#include "planted.h"

enum { ROWS = 700000, WIDTH = 16 };
static volatile double cells[2][WIDTH * 8];

NAMED void assemble(void)
{
    burn(400);
}

NAMED void add_rows(bool is_outer)
{
#pragma omp parallel for num_threads(2) if (is_outer)
    for (int row = 0; row < 2; row++)
        for (int i = 0; i < ROWS / 2; i++)
            if (is_outer)
                cells[row][0] += 1;
    for (int row = 0; !is_outer && row < ROWS; row++) {
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < 2; i++)
            cells[i][0] += 1;
    }
}

int main(int argc, char **argv)
{
#pragma omp parallel num_threads(2)
    assemble();
    add_rows(IS_FIXED);
}
