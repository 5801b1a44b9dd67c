#include "work.h"

int library_sum(int count);

APART static int library_term(int i)
{
    return 2 * i + 1;
}

APART int library_sum(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += library_term(i);
    return sum;
}

__attribute__((constructor)) static void library_start(void)
{
    library_term(0);
}
