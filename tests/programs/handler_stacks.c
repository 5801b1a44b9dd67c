// Says on which stack each handler runs, while it needs far more than an alternate stack has.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <ucontext.h>

enum { HANDLER_BYTES = 1 << 20 };

static char alternate[2 * HANDLER_BYTES];
static __thread uintptr_t thread_sp;
static sigjmp_buf way_out;
static volatile double sink;

static void handle(int number, siginfo_t *info, void *context)
{
    volatile char room[HANDLER_BYTES];
    for (int round = 0; round < 10; round++)
        for (int i = HANDLER_BYTES - 1; i >= 0; i--)
            room[i] = (char)(sink += 0.5);
    uintptr_t sp = (uintptr_t)room;
    printf("%d of %d on %s stack, with its context %s\n", number, info->si_signo,
           sp - (uintptr_t)alternate < sizeof alternate    ? "the alternate"
           : thread_sp - sp < 3 * (uintptr_t)HANDLER_BYTES ? "the thread's"
                                                           : "another",
           (uintptr_t)context - sp < 2 * (uintptr_t)HANDLER_BYTES ? "above it" : "elsewhere");
    if (number == SIGUSR2)
        raise(SIGUSR1);
    if (number == SIGALRM)
        siglongjmp(way_out, 1);
}

static void *take_signals(void *unused)
{
    thread_sp = (uintptr_t)__builtin_frame_address(0);
    // A vector register that must survive.
    double kept = sink * 0 + 2.5;
    raise(SIGUSR1);
    raise(SIGUSR2);
    raise(SIGURG);
    printf("kept %g\n", kept);
    if (!sigsetjmp(way_out, 1))
        raise(SIGALRM);
    return unused;
}

static void in_new_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, take_signals, NULL);
    pthread_join(thread, NULL);
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, seen;
    sigaction(SIGURG, &action, NULL);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGUSR1, NULL, &seen);
    printf("own handler %d, flags %x\n", seen.sa_sigaction == handle, seen.sa_flags);
    take_signals(NULL);
    in_new_thread();
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    signal(SIGUSR2, SIG_IGN);
    take_signals(NULL);
    in_new_thread();
    return 0;
}
