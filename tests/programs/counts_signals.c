// Says "got" for each SIGINT and SIGRTMIN. SIGRTMAX, which waits its turn behind both, ends it.
#include <signal.h>
#include <stdio.h>

int main(void)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGRTMIN);
    sigaddset(&awaited, SIGRTMAX);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (int number; sigwait(&awaited, &number) == 0 && number != SIGRTMAX;)
        puts("got");
    return 0;
}
