// Keeps debuggers waiting for two seconds, and then works until its input ends.
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "work.h"

APART static void step(void)
{
    BURN_MS(1);
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for systems with Yama
    // A thread cannot be stopped while it waits in vfork.
    if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(write(1, "\n", 1) < 0 || sleep(2)); // NOLINT(clang-analyzer-unix.Vfork)
    while (poll(&(struct pollfd){0, POLLIN}, 1, 0) <= 0)
        step();
    return 0;
}
