// Follows the program through fork, exec and exit.
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <unistd.h>

#include "agent/faults.h"
#include "agent/notifiers.h"
#include "agent/patching/hook.h"
#include "agent/patching/protection.h"
#include "agent/sampling/signals.h"
#include "agent/sandbox.h"
#include "agent/threads/lifecycle.h"
#include "agent/threads/shared_tls.h"
#include "agent/threads/thread.h"
#include "wire/preload.h"

#define CLONE3_CALL 435
#define CLOSE_RANGE_CALL 436

static void report_process(enum request_kind kind, int pid, enum loadable verdict, const char *path)
{
    struct pending_request pending = request_begin(kind, text_length(path) + 1);
    if (!pending.request)
        return;
    pending.request->pid = pid;
    pending.request->outcome = verdict;
    request_add_text(&pending, path);
    request_send(&pending, false);
}

static void before_fork(void)
{
    NOTIFY(before_wake);
    NOTIFY(before_fork);
}

static long after_fork(long pid)
{
    NOTIFY(descriptors_changed);
    if (pid == 0)
        thread_current();
    else if (pid > 0 && agent.options.follow_children)
        report_process(REQUEST_CHILD, (int)pid, LOADABLE, "");
    return pid;
}

pid_t _Fork(void);
HOOK(pid_t, _Fork, (void), IN_LIBC)
{
    before_fork();
    return (pid_t)after_fork(ORIGINAL(_Fork)());
}

// From glibc 2.34 on, fork calls _Fork.
HOOK(pid_t, fork, (void), IN_LIBC, .until_glibc = 34)
{
    before_fork();
    return (pid_t)after_fork(ORIGINAL(fork)());
}

#define SPAWN_HOOK(function)                                                         \
    HOOK(int, function,                                                              \
         (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,  \
          const posix_spawnattr_t *attributes, char *const *argv, char *const *env), \
         IN_LIBC)                                                                    \
    {                                                                                \
        bool blocked = signals_make_mask_real();                                     \
        NOTIFY(before_vfork);                                                        \
        int error = ORIGINAL(function)(pid, path, actions, attributes, argv, env);   \
        signals_make_mask_virtual(blocked);                                          \
        return error;                                                                \
    }
SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)

// True if the child will run concurrently on this thread's TLS.
static NOINLINE bool before_clone(uint64_t flags)
{
    if ((flags & (CLONE_VM | CLONE_VFORK)) == (CLONE_VM | CLONE_VFORK))
        NOTIFY(before_vfork);
    return shared_tls_begin(flags);
}

typedef int clone_function(int (*)(void *), void *, int, void *, pid_t *, void *, pid_t *);

static NOINLINE int clone_on_our_tls(int (*start)(void *), void *stack, int flags, void *argument,
                                     pid_t *parent_tid, void *tls, pid_t *child_tid);

HOOK(int, clone,
     (int (*start)(void *), void *stack, int flags, void *argument, pid_t *parent_tid, void *tls,
      pid_t *child_tid),
     IN_LIBC)
{
    clone_function *make =
        before_clone((unsigned)flags) ? clone_on_our_tls : (clone_function *)hook_clone.original;
    return make(start, stack, flags, argument, parent_tid, tls, child_tid);
}

static int clone_on_our_tls(int (*start)(void *), void *stack, int flags, void *argument,
                            pid_t *parent_tid, void *tls, pid_t *child_tid)
{
    bool blocked = signals_make_mask_real();
    int tid = ((clone_function *)hook_clone.original)(start, stack, flags, argument, parent_tid,
                                                      tls, child_tid);
    signals_make_mask_virtual(blocked);
    shared_tls_note_child(tid);
    return tid;
}

static int own_pid(void)
{
    long pid = SYS(getpid);
    return pid > 0 ? (int)pid : agent.session->pid;
}

struct exec {
    char *const *env;
    bool announced, blocked;
};

// A child of vfork cannot free what it maps, so the memory stays with the thread for its next exec.
static void *exec_memory(struct thread *thread, size_t size)
{
    if (!thread)
        return sys_map(size);
    if (thread->exec_bytes < size) {
        if (thread->exec_memory)
            sys_unmap(thread->exec_memory, thread->exec_bytes);
        thread->exec_memory = sys_map(size);
        thread->exec_bytes = thread->exec_memory ? size : 0;
    }
    return thread->exec_memory;
}

static struct exec exec_begin(int dir_fd, const char *path, char *const *argv, char *const *env)
{
    struct thread *thread = thread_current();
    struct exec exec = {.env = env};
    NOTIFY(before_wake);
    NOTIFY(before_exec);
    bool followed = agent.options.follow_children || !in_vfork_child();
    enum loadable verdict =
        session_alive() && followed ? preload_check(dir_fd, path, agent.path) : LOADABLE_NO_FILE;
    if (verdict != LOADABLE_NO_FILE && path && preload_is_listed(path, argv, env))
        verdict = LOADABLE_NO_FILE; // nothing of it will run
    if (verdict == LOADABLE && preload_find(env, PRELOAD_ENDPOINT_VARIABLE))
        verdict = LOADABLE_OTHER_RECORDER;
    if (verdict == LOADABLE) {
        void *memory = exec_memory(thread, preload_env_bytes(env, agent.path));
        if (memory)
            exec.env = preload_env_build(memory, env, agent.path, &agent.endpoint);
    }
    if ((exec.announced = verdict != LOADABLE_NO_FILE))
        report_process(REQUEST_EXEC, own_pid(), verdict, path ? path : "");
    exec.blocked = signals_before_exec();
    return exec;
}

static long exec_failed(struct exec exec, long result)
{
    signals_after_failed_exec(exec.blocked);
    if (exec.announced)
        report_process(REQUEST_EXEC_FAILED, own_pid(), LOADABLE, "");
    return result;
}

HOOK(int, execve, (const char *path, char *const *argv, char *const *env), IN_LIBC)
{
    struct exec exec = exec_begin(AT_FDCWD, path, argv, env);
    return (int)exec_failed(exec, ORIGINAL(execve)(path, argv, exec.env));
}

int execveat(int dir_fd, const char *path, char *const argv[], char *const env[], int flags);
HOOK(int, execveat, (int dir_fd, const char *path, char *const *argv, char *const *env, int flags),
     IN_LIBC)
{
    struct exec exec = exec_begin(dir_fd, path, argv, env);
    return (int)exec_failed(exec, ORIGINAL(execveat)(dir_fd, path, argv, exec.env, flags));
}

HOOK(int, fexecve, (int fd, char *const *argv, char *const *env), IN_LIBC)
{
    if (!env)
        return ORIGINAL(fexecve)(fd, argv, env);
    struct exec exec = exec_begin(fd, "", argv, env);
    return (int)exec_failed(exec, ORIGINAL(fexecve)(fd, argv, exec.env));
}

// Language runtimes and sandboxes fork and exec through the generic entry. Every other call
// passes on by a tail jump, since some return twice or on another stack.
static NOINLINE long followed_syscall(long number, long a, long b, long c, long d, long e);

static NOINLINE void notify_descriptors_changed(void)
{
    NOTIFY(descriptors_changed);
}

static NOINLINE long futex(long a, long b, long c, long d, long e, long f);

static NOINLINE void before_raw_clone(long number, long first_argument)
{
    // clone3 takes a structure that begins with the flags.
    const uint64_t *flags = (const uint64_t *)first_argument;
    if (number != SYS_clone && !memory_may_be_read(flags, sizeof *flags))
        return;
    if (before_clone(number == SYS_clone ? (uint64_t)first_argument : *flags))
        session_count(FAILURE_CHILD_SHARES_TLS);
}

HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f), IN_LIBC)
{
    if (UNLIKELY(number == SYS_close || number == CPU_SYS_DUP2 || number == SYS_dup3 ||
                 number == CLOSE_RANGE_CALL))
        notify_descriptors_changed();
    if (number == SYS_futex)
        return futex(a, b, c, d, e, f);
    bool forks = number == CPU_SYS_FORK || (number == SYS_clone && !(a & CLONE_VM) && !b);
    if (UNLIKELY(forks || number == SYS_execve || number == SYS_execveat ||
                 sandbox_may_begin(number, a)))
        return followed_syscall(number, a, b, c, d, e);
    if (UNLIKELY(number == SYS_clone || number == CLONE3_CALL))
        before_raw_clone(number, a);
    if (UNLIKELY(number == SYS_rt_sigprocmask && d == sizeof(uint64_t)))
        return signals_change_mask(ORIGINAL(syscall), (int)a, (const void *)b, (void *)c);
    if (UNLIKELY(number == SYS_mprotect || number == SYS_pkey_mprotect))
        protection_will_change((uint64_t)a, (uint64_t)b);
    return ((long (*)(long, long, long, long, long, long, long))hook_syscall.original)(number, a, b,
                                                                                       c, d, e, f);
}

// The hook comes here by a tail jump, so the caller is the program's.
static long futex(long a, long b, long c, long d, long e, long f)
{
    NOTIFY(before_wake);
    struct futex_call call = {
        .hook = &hook_syscall, .words = (const long[]){a, b, c, d, e, f}, .caller = CALLER};
    NOTIFY(futex_call, &call);
    return call.is_made ? call.result : ORIGINAL(syscall)(SYS_futex, a, b, c, d, e, f);
}

static long followed_syscall(long number, long a, long b, long c, long d, long e)
{
    if (sandbox_may_begin(number, a))
        return sandbox_call(number, hook_syscall.original, (const long[]){number, a, b, c, d, e},
                            1);
    if (number == SYS_execve) {
        struct exec exec =
            exec_begin(AT_FDCWD, (const char *)a, (char *const *)b, (char *const *)c);
        return exec_failed(exec, ORIGINAL(syscall)(number, a, b, exec.env));
    }
    if (number == SYS_execveat) {
        struct exec exec = exec_begin((int)a, (const char *)b, (char *const *)c, (char *const *)d);
        return exec_failed(exec, ORIGINAL(syscall)(number, a, b, c, exec.env, e));
    }
    before_fork();
    return after_fork(ORIGINAL(syscall)(number, a, b, c, d, e));
}

HOOK(void, _exit, (int status), IN_LIBC)
{
    struct thread *thread = thread_recorded();
    faults_report_exit(status);
    if (thread && !in_vfork_child()) {
        NOTIFY(process_exit);
        thread_report_usage(thread, USAGE_THREAD_END);
        thread_report_usage(thread, USAGE_PROCESS_END);
        // With no `kymo run` around it, the shell would return before the files exist.
        struct pending_request pending = {0};
        if (agent.standalone_pid == agent.session->pid)
            pending = request_begin(REQUEST_FINISH, 0);
        if (pending.request)
            request_send(&pending, true);
        request_await(&pending);
    }
    ORIGINAL(_exit)(status);
}
