// Functions that the rules of omnitrace-instrument tell apart.
#include <cstdio>

#include "work.h"

static volatile long total;
#define TEN(step) step step step step step step step step step step

// NOLINTNEXTLINE(readability-function-size)
APART void large()
{
    TEN(TEN(TEN(total = total * 3 + 1;)))
}

APART void small(int amount)
{
    total = total + amount;
}

APART void calls_small()
{
    small(1);
    total = total + 1;
}

APART inline void weak_one()
{
    total = total + 2;
}

APART void through_pointer(void (*function)())
{
    function();
    total = total + 3;
}

APART void with_loops(int count)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            small(j);
}

int main(int argc, char **)
{
    large();
    calls_small();
    through_pointer(weak_one);
    with_loops(argc + 2);
    std::puts("done");
}
