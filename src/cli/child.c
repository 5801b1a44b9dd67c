#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/sys.h"
#include "cli/background.h"

// How long after us the witness may get a signal that was sent to many processes.
#define WITNESS_PATIENCE_NS (10 * NS_PER_MS)

// Those that stop a job stay as they are, so that the shell sees it stop.
static sigset_t relayed_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,   SIGUSR1,  SIGUSR2, SIGALRM,
                                  SIGABRT, SIGXCPU, SIGPROF, SIGVTALRM, SIGWINCH, SIGURG,  SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

static sigset_t only_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static bool take_signal(int number, siginfo_t *info, uint64_t patience_ns)
{
    sigset_t one = only_signal(number);
    struct timespec patience = timespec_from_ns(patience_ns);
    return sigtimedwait(&one, info, &patience) == number;
}

// The other arguments stay, so a pattern that finds the command's finds these too.
static void rename_self(const char *name)
{
    size_t room = strlen(program_invocation_name);
    memset(program_invocation_name, 0, room);
    memcpy(program_invocation_name, name, strnlen(name, room));
    prctl(PR_SET_NAME, name);
}

// A signal for the whole process group reaches the command by itself, and must not come twice.
// Nothing in the signal says so; an idle process in the same group does.
static void be_witness(int fd)
{
    // Under our name, it would take `pkill kymo` for a signal that the command has had too.
    rename_self("signal-witness");
    close_other_descriptors(&fd, 1);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        close(standard);
    for (uint8_t number; recv(fd, &number, 1, 0) == 1;) {
        uint8_t seen = take_signal(number, NULL, WITNESS_PATIENCE_NS);
        send(fd, &seen, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

static void start_witness(struct child *child)
{
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
        (child->witness_pid = fork()) == 0)
        be_witness(ends[1]);
    close(ends[1]);
    child->witness_fd = ends[0];
}

static void stop_witness(const struct child *child)
{
    close(child->witness_fd);
    if (child->witness_pid > 0)
        waitpid(child->witness_pid, NULL, 0);
}

static bool came_to_the_group(const struct child *child, int number)
{
    uint8_t byte = (uint8_t)number;
    return send(child->witness_fd, &byte, 1, MSG_NOSIGNAL) == 1 &&
           recv(child->witness_fd, &byte, 1, 0) == 1 && byte;
}

// The kernel signals a group one process at a time, under a lock that setpgid waits for even if
// there is no such process.
static void await_group_signals_under_way(void)
{
    setpgid(INT_MAX, 0);
}

// Standard signals do not queue, so the witness may have got as one what we get as two. The second
// then counts as the group's, since the kernel too merges signals, but never repeats one.
static void relay(const struct child *child, siginfo_t *info)
{
    int number = info->si_signo;
    bool may_have_merged = false;
    do {
        bool witnessed = came_to_the_group(child, number);
        bool left_the_group = getpgid(child->pid) != getpgrp();
        if (!(witnessed || may_have_merged) || (left_the_group && info->si_code <= 0))
            kill(child->pid, number);
        may_have_merged = witnessed && number < SIGRTMIN;
        if (may_have_merged)
            await_group_signals_under_way();
    } while (may_have_merged && take_signal(number, info, 0));
}

struct error *child_start(struct child *child, const char *path, char *const *arguments,
                          char *const *env)
{
    *child = (struct child){.witness_fd = -1};
    sigset_t relayed = relayed_signals();
    struct sigaction on_child;
    sigprocmask(SIG_BLOCK, &relayed, &child->original_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    int ends[2], failure = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (child->pid = fork()) < 0)
        return error_errno("cannot start %s", path);
    if (!child->pid) {
        // A signal that the witness had missed would reach the command twice.
        close(ends[0]);
        if (recv(ends[1], &failure, 1, 0) != 1)
            _exit(STATUS_FAILED);
        sigaction(SIGCHLD, &on_child, NULL);
        sigprocmask(SIG_SETMASK, &child->original_mask, NULL);
        execvpe(path, arguments, env);
        _exit(write(ends[1], &errno, sizeof errno) > 0 ? STATUS_CANNOT_RUN : STATUS_FAILED);
    }
    close(ends[1]);
    start_witness(child);
    send(ends[0], "", 1, MSG_NOSIGNAL);
    bool failed = read(ends[0], &failure, sizeof failure) > 0;
    close(ends[0]);
    if (!failed)
        return NULL;
    stop_witness(child);
    waitpid(child->pid, NULL, 0);
    if (failure == ENOENT)
        return error_with_status(STATUS_NOT_FOUND,
                                 "cannot run %s: its interpreter or loader is missing", path);
    return error_with_status(STATUS_CANNOT_RUN, "cannot run %s: %s", path, strerror(failure));
}

int child_wait(struct child *child)
{
    sigset_t relayed = relayed_signals();
    int status = 0;
    while (waitpid(child->pid, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&relayed, &info);
        if (number > 0 && number != SIGCHLD)
            relay(child, &info);
    }
    stop_witness(child);
    // What came with the command's end was meant for it. A later Ctrl-C may cut the report short.
    while (sigtimedwait(&relayed, NULL, &(struct timespec){0}) > 0) {
    }
    sigprocmask(SIG_SETMASK, &child->original_mask, NULL);
    return status;
}

int child_mirror(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    sigset_t one = only_signal(number);
    // A core of ours could replace the command's.
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    return 128 + number;
}
