// Prints the number, sender and value of every signal that it gets, until a line comes in.
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    // libc would leave out the two signals that it keeps for itself.
    uint64_t all = UINT64_MAX;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
    int fd = (int)syscall(SYS_signalfd4, -1, &all, sizeof all, 0);
    setlinebuf(stdout);
    printf("%d\n", getpid());
    struct pollfd polled[] = {{.fd = fd, .events = POLLIN}, {.fd = 0, .events = POLLIN}};
    for (struct signalfd_siginfo info; poll(polled, 2, -1) < 0 || polled[0].revents;)
        if (polled[0].revents && read(fd, &info, sizeof info) == sizeof info)
            printf("%u %u %d\n", info.ssi_signo, info.ssi_pid, info.ssi_int);
    return 0;
}
