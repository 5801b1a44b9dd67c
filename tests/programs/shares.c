// CPU time split 60:30:10, and then a sleep of half a second.
#include "work.h"

static inline __attribute__((always_inline)) void inlined_part(void)
{
    BURN_MS(300); // line: inlined
}

APART static void sixty(void)
{
    BURN_MS(600); // line: sixty
}

APART static void thirty(void)
{
    inlined_part();
}

APART static void ten(void)
{
    BURN_MS(100);
}

APART static void napper(void)
{
    sleep_ms(500);
}

int main(void)
{
    sixty();
    thirty();
    ten();
    napper();
    return 0;
}
