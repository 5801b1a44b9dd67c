// Runs until its input ends, and then says whether anything disturbed it.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "work.h"

static atomic_int stopping, wrong_sums, interruptions;

APART static double term(double x, long i)
{
    return x + (double)(i % 7);
}

APART static void serve_request(void)
{
    double sum = 0;
    for (long i = 0; i < 7000; i++)
        sum = term(sum, i);
    wrong_sums += sum != 21000;
}

static void *busy(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (!stopping)
        serve_request();
    return unused;
}

APART static void *wait_for_events(void *unused)
{
    struct epoll_event event;
    for (int fd = epoll_create1(0); !stopping;)
        interruptions += epoll_wait(fd, &event, 1, 50) < 0 && errno == EINTR;
    return unused;
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for systems with Yama
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, i ? busy : wait_for_events, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    char byte;
    interruptions += read(0, &byte, 1) < 0;
    stopping = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("wrong %d, interrupted %d\n", wrong_sums, interruptions);
    return 0;
}
