// Wrappers that are little more than a call, and a jump table that leads straight to a return.
#include "work.h"

static volatile int sink;

APART static void nap(void)
{
    sleep_ms(10);
}

APART static void inner(void)
{
    nap();
}

APART static void middle(void)
{
    inner();
}

APART static void outer(void)
{
    middle();
}

APART static void choose(unsigned n)
{
    switch (n) {
    case 0:
        sink += 2;
        break;
    case 1:
        sink -= 1;
        break;
    case 3:
        sink *= 3;
        break;
    case 4:
        sink ^= 9;
        break;
    case 5:
        sink |= 4;
        break;
    default:
        break;
    }
}

int main(void)
{
    for (int i = 0; i < 5; i++)
        outer();
    for (unsigned n = 6; n--;) {
        choose((n + 2) % 6);
    }
    sleep_ms(30);
    nap();
    return 0;
}
