// Hands the run from a child process to a thread, and on to the main thread. Each stage sleeps, and
// begins only when the one before has ended, so the path is the same on any machine.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAGE(name)                                    \
    __attribute__((noinline)) static void name(int ms) \
    {                                                  \
        usleep((useconds_t)ms * 1000);                 \
        __asm__ volatile("# " #name);                  \
    }
STAGE(download)
STAGE(unpack)
STAGE(install)

static int ends[2];

static void *receive(void *unused)
{
    char byte;
    if (read(ends[0], &byte, 1) == 1 && wait(NULL) > 0)
        unpack(200);
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (pipe(ends) || pthread_create(&thread, NULL, receive, NULL))
        return 1;
    if (fork() == 0) {
        download(1000);
        _exit(write(ends[1], "", 1) != 1);
    }
    pthread_join(thread, NULL);
    install(100);
}
