// Does a little of all that kymo records, round after round, until its input ends.
#include <fcntl.h>
#include <kymo/user.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int failures;

APART static int tiny(int number)
{
    return number + 1;
}

APART static void compute(void)
{
    BURN_MS(2);
    failures += tiny(1) != 2;
}

APART static void read_from(const char *path)
{
    char *volatile byte = malloc(1);
    int fd = open(path, O_RDONLY);
    failures += read(fd, byte, 1) != 1 || close(fd) != 0;
    free(byte);
}

APART static void start_child(void)
{
    int status = -1;
    pid_t child = fork();
    if (!child) {
        read_from("first");
        _exit(0);
    }
    failures += waitpid(child, &status, 0) != child || status != 0;
}

APART static void one_round(void)
{
    kymo_start();
    failures += pthread_mutex_lock(&lock) != 0;
    compute();
    failures += pthread_mutex_unlock(&lock) != 0;
    read_from("first");
    read_from("second");
    start_child();
#pragma omp parallel num_threads(2)
    tiny(0);
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for systems with Yama
    one_round();
    puts("ready");
    fflush(stdout);
    int events;
    while (!(events = poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 2)))
        one_round();
    return failures || events < 0;
}
