// Enters a seccomp sandbox and works there.
// Usage: sandboxed ENTRY ACTION allow|deny NUMBER,... WORK [COMMAND...]
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static char **words;
static struct sock_filter rules[1024];
static struct sock_fprog filter = {.filter = rules};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long sink;
static volatile int sandboxed, has_begun;
static __thread volatile char dispatches;
static int null_fd;

static void say(const char *text)
{
    if (write(1, text, strlen(text)) < 0)
        _exit(5);
}

static void add_rule(uint16_t code, uint32_t value, uint8_t if_false)
{
    rules[filter.len++] = (struct sock_filter){.code = code, .k = value, .jf = if_false};
}

static void make_filter(const char *action_name, int allows, char *numbers)
{
    uint32_t action = strcmp(action_name, "errno") == 0  ? SECCOMP_RET_ERRNO | EPERM
                      : strcmp(action_name, "trap") == 0 ? SECCOMP_RET_TRAP
                                                         : SECCOMP_RET_KILL_PROCESS;
    add_rule(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    for (char *number; (number = strsep(&numbers, ","));) {
        add_rule(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)strtoul(number, NULL, 10), 1);
        add_rule(BPF_RET | BPF_K, allows ? SECCOMP_RET_ALLOW : action, 0);
    }
    add_rule(BPF_RET | BPF_K, allows ? action : SECCOMP_RET_ALLOW, 0);
}

static void enter(const char *entry)
{
    long result = 0;
    if (strcmp(entry, "refused") == 0) // the kernel rejects it, so nothing is forbidden
        result = !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 30, &filter);
    else if (strcmp(entry, "strict") == 0)
        result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    else if (strcmp(entry, "dispatch") == 0) // every call is fatal while it computes
        result = prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &dispatches);
    else if (strcmp(entry, "prctl") == 0)
        result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    else if (strcmp(entry, "raw-prctl") == 0)
        result = syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0);
    else if (strcmp(entry, "seccomp") == 0)
        result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
    else if (strcmp(entry, "all-threads") == 0)
        result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
    if (result)
        _exit(3);
    sandboxed = 1;
}

APART static void compute(long rounds)
{
    dispatches = 1;
    for (long i = 0; i < rounds; i++)
        sink += i;
    dispatches = 0;
}

APART static void *work_inside(void *unused)
{
    for (int i = 0; i < 1000; i++) {
        pthread_mutex_lock(&lock);
        compute(50000);
        pthread_mutex_unlock(&lock);
        if (write(null_fd, "x", 1) != 1)
            _exit(4);
    }
    return unused;
}

APART static void *work_beside(void *unused)
{
    while (!sandboxed)
        if (write(null_fd, "x", 1) != 1)
            _exit(4);
    compute(100000000);
    return unused;
}

static void *work_for_ever(void *unused)
{
    while (write(null_fd, "x", 1) == 1)
        has_begun = 1;
    return unused;
}

static void *enter_and_work(void *unused)
{
    enter(words[1]);
    work_inside(unused);
    syscall(SYS_exit, 0);
    return unused;
}

static void on_signal(int number)
{
    say(number == SIGUSR1 ? "signal\n" : "another signal\n");
}

static void do_everything(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_inside, NULL);
    work_inside(NULL);
    pthread_join(thread, NULL);
    close(open("written", O_WRONLY | O_CREAT, 0600));
    usleep(10000);
    say(dlopen("libm.so.6", RTLD_NOW) ? "loaded\n" : "not loaded\n");
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    for (int runs_program = 0, status; runs_program < 2; runs_program++) {
        if (fork() == 0) {
            if (runs_program)
                execl("/bin/echo", "echo", "program", NULL);
            work_inside(NULL);
            _exit(0);
        }
        say(wait(&status) > 0 && status == 0 ? "child\n" : "child failed\n");
    }
}

int main(int count, char **arguments)
{
    if (count < 6 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return 2;
    words = arguments;
    null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    make_filter(words[2], strcmp(words[3], "allow") == 0, words[4]);
    const char *work = words[5];
    pthread_t thread;
    if (strcmp(work, "in-one-thread") == 0) {
        pthread_create(&thread, NULL, enter_and_work, NULL);
        work_beside(NULL);
        pthread_join(thread, NULL);
        say("done\n");
        return 0;
    }
    if (strcmp(work, "beside-a-thread") == 0) {
        pthread_create(&thread, NULL, work_for_ever, NULL);
        while (!has_begun)
            sched_yield();
    }
    compute(1000000);
    enter(words[1]);
    if (strcmp(work, "command") == 0)
        return execvp(words[6], words + 6);
    if (strcmp(work, "everything") == 0)
        do_everything();
    else
        work_inside(NULL);
    say("done\n");
    return (int)syscall(strcmp(words[1], "strict") == 0 ? SYS_exit : SYS_exit_group, 0);
}
