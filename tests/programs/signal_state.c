// Leaves its signals in a state that is harmless alone, and then works.
// Usage: signal_state freed-stack|jump-out|raw-mask
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

enum { STACK_BYTES = 1 << 16 };

static sigjmp_buf way_out;

APART static void work(void)
{
    BURN_MS(100);
}

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

// The alternate stack lies above this frame, which a fortified longjmp takes amiss unless the
// kernel says that the handler runs on it.
APART static void take_signal(void)
{
    if (!sigsetjmp(way_out, 1))
        raise(SIGUSR1);
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    char stack[STACK_BYTES] = {0};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK}, NULL);
    if (strcmp(words[1], "jump-out") == 0) {
        take_signal();
        take_signal();
    }
    if (strcmp(words[1], "raw-mask") == 0)
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(long){-1}, NULL, sizeof(long));
    work();

    sigset_t pending;
    sigpending(&pending);
    int disturbed = sigismember(&pending, SIGURG);
    for (int i = 0; i < STACK_BYTES && strcmp(words[1], "freed-stack") == 0; i++)
        disturbed |= ((volatile char *)stack)[i];
    puts(disturbed ? "disturbed" : "undisturbed");
    return 0;
}
