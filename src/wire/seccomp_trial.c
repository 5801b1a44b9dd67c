#include "wire/seccomp_trial.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <linux/wait.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "arch/newer_calls.h"
#include "bare/page.h"
#include "bare/sys.h"
#include "wire/own_status.h"

#define NO_ADDRESS 1L
#define WRITABLE_CODE (PROT_READ | PROT_WRITE | PROT_EXEC)

#define NEEDED(call, ...)                        \
    {                                            \
        SYS_##call, {__VA_ARGS__}, .name = #call \
    }

static int socket_ends[2];

// The arguments make a call fail or do nothing. `key` names one, from 1, that filters may ask for.
static const struct trial {
    long number;
    long arguments[6];
    unsigned key;
    bool is_vital;    // failing is as bad as being killed
    const char *name; // if the processes of `kymo run` make it through libc, and cannot do without
} trials[] = {
    // The first two keep a child that is killed from leaving a core file.
    {SYS_prctl, {PR_SET_DUMPABLE, 0}, .key = 1},
    {SYS_prlimit64, {0, RLIMIT_CORE, (long)&(const struct rlimit){0}}},
    {SYS_prctl, {PR_GET_NAME}, .key = 1},
    {SYS_prctl, {PR_SET_PTRACER}, .key = 1},
    {SYS_prctl, {PR_SET_PDEATHSIG}, .key = 1},
    {SYS_prctl, {PR_SET_NAME}, .key = 1},
    {SYS_madvise, {0, 0, MADV_WIPEONFORK}, .key = 3},
    {SYS_madvise, {0, 0, MADV_NOHUGEPAGE}, .key = 3},
    {SYS_madvise, {0, 0, MADV_DONTFORK}, .key = 3},
    {SYS_madvise, {0, 0, MADV_DONTDUMP}, .key = 3},
    {SYS_madvise, {0, 0, MADV_REMOVE}, .key = 3},
    {SYS_mprotect, {0, 0, WRITABLE_CODE}, .key = 3},
    {SYS_clock_gettime, {CLOCK_THREAD_CPUTIME_ID}, .key = 1},
    {SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC}, .key = 1, .is_vital = true},
    {SYS_socketpair,
     {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, (long)socket_ends},
     .key = 1,
     .is_vital = true,
     .name = "socketpair"},
    NEEDED(bind, -1),
    NEEDED(listen, -1),
    NEEDED(accept4, -1),
    {SYS_connect, {-1}},
    {SYS_setsockopt, {-1}},
    {SYS_getsockopt, {-1}},
    {SYS_sendto, {-1}},
    NEEDED(sendmsg, -1),
    {SYS_recvmsg, {-1}},
    NEEDED(memfd_create, 0),
    {SYS_getrandom},
    {SYS_mremap, {NO_ADDRESS}},
    {SYS_timer_create, {CLOCK_THREAD_CPUTIME_ID}},
    {SYS_timer_settime, {-1}},
    {SYS_timer_delete, {-1}},
    {SYS_perf_event_open, {0, 0, -1, -1}},
    {SYS_process_vm_readv},
    {SYS_sigaltstack},
    {SYS_rt_sigpending},
    {SYS_rt_sigqueueinfo},
    {SYS_rt_tgsigqueueinfo},
    {SYS_tgkill},
    {SYS_tkill},
    {SYS_getrusage, {RUSAGE_THREAD}},
    {SYS_gettid},
    NEEDED(getppid, 0),
    {SYS_getcwd},
    {SYS_readlinkat, {-1}},
    {SYS_faccessat, {-1}},
    {SYS_fstat, {-1}},
    {SYS_fstatfs, {-1}},
    {SYS_fgetxattr, {-1}},
    {SYS_lseek, {-1}},
    {SYS_nanosleep},
    {SYS_sched_yield},
    {SYS_signalfd4, {-1}},
    {SYS_setpgid, {INT32_MAX}},
    {SYS_sched_setaffinity, {INT32_MAX}},
    {SYS_linkat, {-1}},
    NEEDED(recvfrom, -1),
    NEEDED(shutdown, -1),
    NEEDED(eventfd2, 0, -1),
    NEEDED(ppoll, NO_ADDRESS, 1),
    NEEDED(kill, INT32_MAX),
    NEEDED(rt_sigtimedwait, 0),
    NEEDED(waitid, -1),
    NEEDED(setsid, 0),
    NEEDED(getsid, 0),
    NEEDED(getpgid, 0),
    NEEDED(flock, -1),
    NEEDED(ftruncate, -1),
    NEEDED(uname, 0),
    NEEDED(futex, NO_ADDRESS),
    NEEDED(rt_sigprocmask, 0),
    NEEDED(sched_getaffinity, INT32_MAX),
    NEEDED(clone3, 0),
    NEEDED(clock_gettime, CLOCK_PROCESS_CPUTIME_ID),
    NEEDED(madvise, 0, 0, MADV_DONTNEED),
    NEEDED(getdents64, -1),
    NEEDED(fcntl, -1),
    NEEDED(ioctl, -1),
// Newer processors have only the successors of these.
#ifdef SYS_poll
    NEEDED(poll, 0),
    NEEDED(getpgrp, 0),
    NEEDED(mkdir, 0),
    NEEDED(dup2, -1),
    NEEDED(readlink, 0),
    NEEDED(rename, 0),
#endif
};

static void refuse(const struct trial *trial)
{
    uint32_t key_offset = trial->key ? offsetof(struct seccomp_data, args) + (trial->key - 1) * 8
                                     : offsetof(struct seccomp_data, nr);
    long key = trial->key ? trial->arguments[trial->key - 1] : trial->number;
    const struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)trial->number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, key_offset),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)key, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    seccomp_set_thread(seccomp_of_thread() | seccomp_remember(program, COUNT_OF(program)));
}

// Gives the trial that the child did not survive.
static size_t try_in_child(size_t *progress)
{
    // With no exit signal, so that a program's own wait() and SIGCHLD know nothing of it.
    long child = SYS(clone, 0);
    if (child == 0) {
        for (size_t i = 0; i < COUNT_OF(trials); i++) {
            const long *words = trials[i].arguments;
            STORE(*progress, i);
            long result = sys_call(trials[i].number, words[0], words[1], words[2], words[3],
                                   words[4], words[5]);
            if (result < 0 && trials[i].is_vital && seccomp_allows(trials[i].number, words, false))
                SYS(exit_group, 0);
        }
        STORE(*progress, COUNT_OF(trials));
        SYS(exit_group, 0);
    }
    while (child > 0 && SYS(wait4, child, 0, __WCLONE) == -EINTR) {
    }
    return child > 0 ? LOAD(*progress) : COUNT_OF(trials);
}

const char *seccomp_missing_call(void)
{
    for (const struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++)
        if (trial->name && !seccomp_allows(trial->number, trial->arguments, false))
            return trial->name;
    return NULL;
}

void seccomp_learn_by_trial(void)
{
    size_t *progress =
        own_status_number("Seccomp:", &(uint64_t){0})
            ? sys_pointer_or_null(SYS(mmap, 0, page_size_bytes(), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1))
            : NULL;
    if (!progress)
        return;
    for (size_t round = 0, fatal;
         round < COUNT_OF(trials) && (fatal = try_in_child(progress)) < COUNT_OF(trials); round++)
        refuse(&trials[fatal]);
    sys_unmap(progress, page_size_bytes());
}
