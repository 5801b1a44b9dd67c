// Tells how long its usual interruption is: the median gap between its readings of the clock.
#include <stdlib.h>

#include "planted.h"

#define SHORTEST_GAP_NS 1000
#define RUN_NS 200000000

static int gaps_ns[1 << 16];

static int by_length(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int main(void)
{
    size_t count = 0;
    for (long long ran_ns = 0, then = now_ns(), now; ran_ns < RUN_NS; then = now) {
        now = now_ns();
        if (now - then < SHORTEST_GAP_NS)
            ran_ns += now - then;
        else if (count < sizeof gaps_ns / sizeof *gaps_ns)
            gaps_ns[count++] = (int)(now - then);
        else
            break;
    }
    qsort(gaps_ns, count, sizeof *gaps_ns, by_length);
    tell_ns("gap", gaps_ns[count / 2]);
    return 0;
}
