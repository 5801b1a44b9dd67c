// Makes so many traced calls, and then one last. With a second argument it says so, and sleeps.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) void turn(void)
{
    for (volatile int i = 0; i < 100; i++) {
    }
}

__attribute__((noinline)) void last(void)
{
    for (volatile int i = 0; i < 101; i++) {
    }
}

int main(int count, char **words)
{
    for (long i = atol(words[1]); i > 0; i--)
        turn();
    last();
    if (count > 2) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    return 0;
}
