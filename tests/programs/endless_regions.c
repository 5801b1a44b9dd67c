// Runs one parallel region after another, and prints a line after the first.
#include <stdio.h>
#include <sys/prctl.h>

#include "work.h"

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long round = 0;; round++) {
#pragma omp parallel num_threads(2)
        sleep_ms(5);
        if (!round && (puts("started") < 0 || fflush(stdout)))
            return 1;
    }
}
