// Calls with known counts. The argument is how often the tiny function is called.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#if defined(__clang__)
#define JUMPING __attribute__((noinline))
#else
#define JUMPING __attribute__((noipa))
#endif

static jmp_buf landing;
static volatile long sink;

APART static void tiny(long i)
{
    for (int k = 0; k < 8; k++)
        sink += i;
}

APART static long fibonacci(long n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

APART static void slow(void)
{
    sleep_ms(30);
}

static void (*volatile slow_pointer)(void) = slow;

JUMPING static void jumps_to_slow(void)
{
    slow();
}

JUMPING static void jumps_by_pointer(void)
{
    slow_pointer();
}

APART static void leaves_by_longjmp(void)
{
    longjmp(landing, 1);
}

APART static void many_tiny(long count)
{
    for (long i = 0; i < count; i++)
        tiny(i);
}

APART int main(int count, char **words)
{
    many_tiny(count > 1 ? strtol(words[1], NULL, 10) : 1000);
    jumps_to_slow();
    jumps_by_pointer();
    if (!setjmp(landing))
        leaves_by_longjmp();
    sleep_ms(200);
    printf("%ld\n", fibonacci(15));
    return 0;
}
