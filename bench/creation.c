// Starts and awaits things that end at once, and prints the microseconds that each took.
// Usage: creation thread|fork|exec COUNT
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

static void *nothing(void *argument)
{
    return argument;
}

static void start_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
        exit(1);
}

static void start_fork(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    if (waitpid(child, NULL, 0) != child)
        exit(1);
}

static void start_program(void)
{
    pid_t child;
    if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) != 0 ||
        waitpid(child, NULL, 0) != child)
        exit(1);
}

static double now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    void (*start)(void) = strcmp(argv[1], "thread") == 0 ? start_thread
                          : strcmp(argv[1], "fork") == 0 ? start_fork
                                                         : start_program;
    long count = strtol(argv[2], NULL, 10);
    double start_us = now_us();
    for (long i = 0; i < count; i++)
        start();
    printf("%.1f\n", (now_us() - start_us) / (double)count);
}
