// A saturated critical section under LLVM's OpenMP runtime.
// kind: contended_lock
// names: merge_bins|critical
// gain: yes
// allow: oversubscription
// build: clang -O2 -g -fopenmp {src} -o {exe}
#include "planted.h"

NAMED void merge_bins(void)
{
    nap(5);
}

int main(int argc, char **argv)
{
#pragma omp parallel num_threads(4)
    for (int i = 0; i < 100; i++) {
        if (IS_FIXED)
            merge_bins();
        else {
#pragma omp critical
            merge_bins();
        }
    }
}
