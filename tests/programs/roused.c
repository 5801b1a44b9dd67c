// A sleep that a signal ends. The handler works, so samples come before the wait is reported.
// It tells how long it slept, and how long the handler stood ready without a processor.
#include <signal.h>
#include <sys/time.h>

#include "planted.h"

static volatile long long roused_ns, preempted_ns;

APART static void on_alarm(int signal)
{
    (void)signal;
    roused_ns = now_ns();
    long cpu_us = thread_cpu_us();
    BURN_MS(40);
    preempted_ns = now_ns() - roused_ns - 1000LL * (thread_cpu_us() - cpu_us);
}

APART static void napper(void)
{
    sleep_ms(60000);
}

int main(void)
{
    // The first wait would be charged with the time that start-up spent off the processor.
    sleep_ms(20);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300000}, 0);
    long long start_ns = now_ns();
    napper();
    long long end_ns = now_ns();
    tell_ns("slept", roused_ns - start_ns);
    tell_ns("preempted", preempted_ns);
    tell_ns("napper", end_ns - start_ns);
    return 0;
}
