// main calls entry, which calls two static functions, and the time is spent in an inlined one.
// With -DLIBRARY it is only entry, for loads.c.
#include "work.h"

static inline __attribute__((always_inline)) void inlined_leaf(void)
{
    BURN_MS(60);
}

static APART void worker(void)
{
    inlined_leaf();
}

static APART void caller(void)
{
    volatile char room[200] = {0};
    worker();
    room[1] = room[0];
}

APART void entry(void)
{
    caller();
}

#ifndef LIBRARY
APART int main(void)
{
    entry();
    return 0;
}
#endif
