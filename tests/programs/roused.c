// A sleep that a signal ends. The handler works, so samples come before the wait is reported.
#include <signal.h>
#include <sys/time.h>

#include "work.h"

APART static void on_alarm(int signal)
{
    (void)signal;
    BURN_MS(40);
}

APART static void napper(void)
{
    sleep_ms(60000);
}

int main(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300000}, 0);
    napper();
    return 0;
}
