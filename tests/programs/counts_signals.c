// Counts SIGINTs until its input ends.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t count;

static void on_interrupt(int number)
{
    (void)number;
    count++;
    if (write(1, "got\n", 4) < 0)
        _exit(1);
}

int main(void)
{
    signal(SIGINT, on_interrupt);
    puts("ready");
    fflush(stdout);
    getchar();
    return count;
}
