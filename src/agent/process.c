// Follows the program through fork, exec and exit.
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <unistd.h>

#include "agent/delays.h"
#include "agent/hook.h"
#include "agent/signals.h"
#include "agent/thread.h"
#include "wire/preload.h"

#define CLOSE_RANGE_CALL 436

static void tell(enum request_kind kind, int pid, enum loadable verdict, const char *path)
{
    struct letter letter = letter_begin(kind, text_length(path) + 1);
    if (!letter.request)
        return;
    letter.request->pid = pid;
    letter.request->outcome = verdict;
    letter_add_text(&letter, path);
    letter_send(&letter, false);
}

static long after_fork(long pid)
{
    session_forget_descriptors();
    if (pid == 0)
        thread_current();
    else if (pid > 0 && agent.options.follow_children)
        tell(REQUEST_CHILD, (int)pid, LOADABLE, "");
    return pid;
}

pid_t _Fork(void);
HOOK(pid_t, _Fork, (void), IN_LIBC)
{
    return (pid_t)after_fork(ORIGINAL(_Fork)());
}

// Later versions call _Fork.
HOOK(pid_t, fork, (void), IN_LIBC, .until_glibc = 34)
{
    return (pid_t)after_fork(ORIGINAL(fork)());
}

static NOINLINE void lend_thread(void)
{
    if (this_thread)
        this_thread->may_be_lent = true;
    session_forget_descriptors();
}

// It returns twice, so this must leave by a tail jump.
HOOK(pid_t, vfork, (void), IN_LIBC, .wanted = &agent.options.io)
{
    lend_thread();
    return ((pid_t(*)(void))hook_vfork.original)();
}

#define SPAWN_HOOK(function)                                                         \
    HOOK(int, function,                                                              \
         (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,  \
          const posix_spawnattr_t *attributes, char *const *argv, char *const *env), \
         IN_LIBC)                                                                    \
    {                                                                                \
        bool blocked = signals_make_mask_real();                                     \
        lend_thread();                                                               \
        int error = ORIGINAL(function)(pid, path, actions, attributes, argv, env);   \
        signals_make_mask_virtual(blocked);                                          \
        return error;                                                                \
    }
SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)

struct exec {
    char *const *env;
    bool announced, blocked;
};

// A child of vfork cannot free what it maps, so the memory stays with the thread for its next exec.
static void *exec_memory(struct thread *thread, size_t size)
{
    if (thread->exec_bytes < size) {
        if (thread->exec_memory)
            sys_unmap(thread->exec_memory, thread->exec_bytes);
        thread->exec_memory = sys_map(size);
        thread->exec_bytes = thread->exec_memory ? size : 0;
    }
    return thread->exec_memory;
}

static struct exec exec_begin(int dir_fd, const char *path, char *const *env)
{
    struct thread *thread = thread_current();
    struct exec exec = {.env = env};
    delays_pass(0);
    bool followed = agent.options.follow_children || !session_is_borrowed();
    enum loadable verdict = thread && session_alive() && followed
                                ? preload_check(dir_fd, path, agent.path)
                                : LOADABLE_NO_FILE;
    if (verdict == LOADABLE && preload_find(env, PRELOAD_TICKET_VARIABLE))
        verdict = LOADABLE_OTHER_RECORDER;
    if (verdict == LOADABLE) {
        void *memory = exec_memory(thread, preload_env_bytes(env, agent.path));
        if (memory)
            exec.env = preload_env_build(memory, env, agent.path, &agent.ticket);
    }
    if ((exec.announced = verdict != LOADABLE_NO_FILE))
        tell(REQUEST_EXEC, (int)SYS(getpid), verdict, path);
    exec.blocked = signals_before_exec();
    return exec;
}

static long exec_failed(struct exec exec, long result)
{
    signals_after_failed_exec(exec.blocked);
    if (exec.announced)
        tell(REQUEST_EXEC_FAILED, (int)SYS(getpid), LOADABLE, "");
    return result;
}

HOOK(int, execve, (const char *path, char *const *argv, char *const *env), IN_LIBC)
{
    struct exec exec = exec_begin(AT_FDCWD, path, env);
    return (int)exec_failed(exec, ORIGINAL(execve)(path, argv, exec.env));
}

int execveat(int dir_fd, const char *path, char *const argv[], char *const env[], int flags);
HOOK(int, execveat, (int dir_fd, const char *path, char *const *argv, char *const *env, int flags),
     IN_LIBC)
{
    struct exec exec = exec_begin(dir_fd, path, env);
    return (int)exec_failed(exec, ORIGINAL(execveat)(dir_fd, path, argv, exec.env, flags));
}

HOOK(int, fexecve, (int fd, char *const *argv, char *const *env), IN_LIBC)
{
    if (!env)
        return ORIGINAL(fexecve)(fd, argv, env);
    struct exec exec = exec_begin(fd, "", env);
    return (int)exec_failed(exec, ORIGINAL(fexecve)(fd, argv, exec.env));
}

// Language runtimes and sandboxes fork and exec through the generic entry. Every other call
// passes on by a tail jump, since some return twice or on another stack.
static NOINLINE long forking_syscall(long number, long a, long b, long c, long d, long e);

HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f), IN_LIBC)
{
    if (UNLIKELY(number == SYS_close || number == SYS_dup2 || number == SYS_dup3 ||
                 number == CLOSE_RANGE_CALL))
        session_forget_descriptors();
    if (number == SYS_futex)
        delays_pass(0);
    bool forks = number == SYS_fork || (number == SYS_clone && !(a & CLONE_VM) && !b);
    if (UNLIKELY(forks || number == SYS_execve || number == SYS_execveat))
        return forking_syscall(number, a, b, c, d, e);
    return ((long (*)(long, long, long, long, long, long, long))hook_syscall.original)(number, a, b,
                                                                                       c, d, e, f);
}

static long forking_syscall(long number, long a, long b, long c, long d, long e)
{
    if (number == SYS_execve) {
        struct exec exec = exec_begin(AT_FDCWD, (const char *)a, (char *const *)c);
        return exec_failed(exec, ORIGINAL(syscall)(number, a, b, exec.env));
    }
    if (number == SYS_execveat) {
        struct exec exec = exec_begin((int)a, (const char *)b, (char *const *)d);
        return exec_failed(exec, ORIGINAL(syscall)(number, a, b, c, exec.env, e));
    }
    return after_fork(ORIGINAL(syscall)(number, a, b, c, d, e));
}

HOOK(void, _exit, (int status), IN_LIBC)
{
    struct thread *thread = this_lanes->thread;
    if (thread && !session_is_borrowed()) {
        delays_pass(0);
        if (agent.causal)
            STORE(agent.causal->stream_ticks, ticks_now());
        thread_report_usage(thread, USAGE_THREAD_END);
        thread_report_usage(thread, USAGE_PROCESS_END);
        // With no `kymo run` around it, the shell would return before the files exist.
        struct letter letter = {0};
        if (agent.standalone_pid == agent.session->pid)
            letter = letter_begin(REQUEST_FINISH, 0);
        if (letter.request)
            letter_send(&letter, true);
        letter_await(&letter);
    }
    ORIGINAL(_exit)(status);
}
