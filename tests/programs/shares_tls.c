// Children of clone(CLONE_VM) run on their creator's TLS, and all use libc at once.
// Usage: shares_tls process|thread|files
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

enum { CHILDREN = 2, WRITES = 100000 };

static volatile int failed, running[CHILDREN];

APART static void write_much(const char *path)
{
    int fd = open(path, O_WRONLY);
    for (int i = 0; i < WRITES; i++)
        if (write(fd, "x", 1) != 1)
            failed = 1;
    close(fd);
}

static int child_main(void *path)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    write_much(path);
    return 0;
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    // On the creator's own stack, so that no stack pointer tells them apart.
    char stacks[CHILDREN][1 << 16];
    int flags = strcmp(words[1], "thread") == 0  ? CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES
                : strcmp(words[1], "files") == 0 ? CLONE_FILES | SIGCHLD
                                                 : SIGCHLD;
    for (int i = 0; i < CHILDREN; i++) {
        running[i] = 1;
        if (clone(child_main, stacks[i] + sizeof stacks[i], flags | CLONE_VM | CLONE_CHILD_CLEARTID,
                  "/dev/zero", NULL, NULL, &running[i]) < 0)
            return 2;
    }
    write_much("/dev/null");
    while (running[0] || running[1])
        sched_yield();
    for (int status; wait(&status) > 0;)
        failed |= status;
    write_much("/dev/null");
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("failed %d, blocked %d\n", failed, sigismember(&mask, SIGURG));
    return 0;
}
