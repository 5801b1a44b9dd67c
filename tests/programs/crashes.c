// Ends in the way that its argument names.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static int *volatile nowhere;
static volatile int zero, sink;
static sigjmp_buf recovery;
static pthread_barrier_t together;

static APART void store_cell(void)
{
    *nowhere = 1; // the faulting line
}

static APART int descend(int depth)
{
    volatile char frame[256];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static APART void share_out(void)
{
    sink = 100 / zero;
}

static APART void give_up(void)
{
    abort();
}

static void *store_on_thread(void *unused)
{
    pthread_barrier_wait(&together);
    store_cell();
    return unused;
}

static void on_fault_return(int number)
{
    sink = (int)write(STDOUT_FILENO, "handled\n", 8) + number;
}

static void on_fault_abort(int number)
{
    on_fault_return(number);
    abort();
}

static void on_fault_exit(int number)
{
    on_fault_return(number);
    _exit(70);
}

static void on_fault_raise(int number)
{
    on_fault_return(number);
    signal(number, SIG_DFL);
    raise(number);
}

static void on_fault_recover(int number)
{
    siglongjmp(recovery, number);
}

static void handle(void (*handler)(int), int flags)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void show_action(void)
{
    struct sigaction action;
    sigaction(SIGSEGV, NULL, &action);
    printf("%d %d %d %x %d\n", action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN,
           action.sa_handler == on_fault_return,
           action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART),
           sigismember(&action.sa_mask, SIGUSR1));
}

static void show_actions(void)
{
    show_action();
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        void (*const handlers[])(int) = {on_fault_return, SIG_IGN, SIG_DFL};
        for (int i = 0; i < 3; i++) {
            handle(handlers[i], flags | SA_NODEFER);
            show_action();
        }
    }
}

static void fault_in_threads(void)
{
    pthread_t threads[4];
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, store_on_thread, NULL);
    pthread_join(threads[0], NULL);
}

static void end_children(void)
{
    for (int kind = 0; kind < 3; kind++) {
        if (!fork()) {
            if (kind)
                raise(kind == 1 ? SIGTERM : SIGKILL);
            exit(3);
        }
        wait(NULL);
    }
}

int main(int count, char **words)
{
    const char *how = count > 1 ? words[1] : "";
    const struct {
        const char *name;
        void (*handler)(int);
        int flags;
    } handlers[] = {{"once", on_fault_return, (int)SA_RESETHAND},
                    {"aborts", on_fault_abort, 0},
                    {"exits", on_fault_exit, SA_ONSTACK},
                    {"raises", on_fault_raise, 0},
                    {"recovers", on_fault_recover, 0}};
    for (size_t i = 0; i < sizeof handlers / sizeof *handlers; i++) {
        if (strcmp(how, handlers[i].name) != 0)
            continue;
        handle(handlers[i].handler, handlers[i].flags);
        for (volatile int round = 0; round < 1000; round++)
            if (!sigsetjmp(recovery, 1))
                store_cell();
        return 1;
    }
    if (!strcmp(how, "null"))
        store_cell();
    else if (!strcmp(how, "overflow"))
        sink = descend(0);
    else if (!strcmp(how, "divide"))
        share_out();
    else if (!strcmp(how, "abort"))
        give_up();
    else if (!strcmp(how, "threads"))
        fault_in_threads();
    else if (!strcmp(how, "actions"))
        show_actions();
    else if (!strcmp(how, "children"))
        end_children();
    return 0;
}
