// Each thread sleeps in another system call. One that wakes up says so.
// The argument names the call of the first thread, on which kymo loads its agent.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HOUR_S 3600

static const struct timespec hour = {.tv_sec = HOUR_S};
static sigset_t some_signals;
static sem_t never;

static int socket_with_timeouts(void)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
    return ends[0];
}

static long wait_for_aio(void)
{
    aio_context_t context = 0;
    struct io_event event;
    return syscall(SYS_io_setup, 1, &context) < 0
               ? pause()
               : syscall(SYS_io_getevents, context, 1, 1, &event, &hour);
}

#define EVENT (&(struct epoll_event){0})
#define CALLS(X)                                                                            \
    X(nanosleep, nanosleep(&hour, NULL))                                                    \
    X(sleep, sleep(HOUR_S))                                                                 \
    X(pause, pause())                                                                       \
    X(poll, poll(NULL, 0, HOUR_S * 1000))                                                   \
    X(ppoll, ppoll(NULL, 0, &hour, &some_signals))                                          \
    X(select, select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = HOUR_S}))             \
    X(epoll_wait, epoll_wait(epoll_create1(0), EVENT, 1, HOUR_S * 1000))                    \
    X(epoll_pwait, epoll_pwait(epoll_create1(0), EVENT, 1, -1, &some_signals))              \
    X(sigsuspend, sigsuspend(&some_signals))                                                \
    X(sigtimedwait, sigtimedwait(&some_signals, NULL, &hour))                               \
    X(recv, recv(socket_with_timeouts(), (char[1]){0}, 1, 0))                               \
    X(read, read(socket_with_timeouts(), (char[1]){0}, 1))                                  \
    X(sem_timedwait, sem_timedwait(&never, &(struct timespec){.tv_sec = time(0) + HOUR_S})) \
    X(io_getevents, wait_for_aio())

#define SLEEPER(name, call)                                       \
    static void *in_##name(void *unused)                          \
    {                                                             \
        long result = call;                                       \
        printf(#name " gave %ld: %s\n", result, strerror(errno)); \
        return unused;                                            \
    }
CALLS(SLEEPER)

int main(int count, char **words)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for systems with Yama
    sigaddset(&some_signals, SIGUSR1);
    sem_init(&never, 0, 0);
    pthread_t thread;
    const char *on_main = count > 1 ? words[1] : "";
#define START(name, call)            \
    if (strcmp(on_main, #name) != 0) \
        pthread_create(&thread, NULL, in_##name, NULL);
    CALLS(START)
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("ready");
#define RUN(name, call)              \
    if (strcmp(on_main, #name) == 0) \
        in_##name(NULL);
    CALLS(RUN)
    return 0;
}
