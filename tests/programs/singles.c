// Many single constructs in one region, with and without a barrier.
#include <stdio.h>

int main(void)
{
    _Atomic int count = 0;
#pragma omp parallel num_threads(2)
    for (int i = 0; i < 100; i++) {
#pragma omp single nowait
        count++;
#pragma omp single
        count++;
    }
    printf("%d\n", count);
    return 0;
}
