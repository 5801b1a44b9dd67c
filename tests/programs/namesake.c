// For bottlenecks.c: the shorter work, in a function with the name of the longer.
#define _GNU_SOURCE
#include "steady.h"

APART static void longer(void)
{
    STEADY_WORK(6);
}

APART void shorter(void)
{
    longer();
}
