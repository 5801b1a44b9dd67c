#include "sources/waits/processes.h"

#include <errno.h>
#include <sys/wait.h>

#include "agent/faults.h"
#include "agent/notifiers.h"
#include "agent/state.h"
#include "sources/waits/blocking.h"
#include "sources/waits/stamps.h"
#include "sources/waits/wait_records.h"

// The kernel frees a process's memory before it closes its files or signals its parent. This covers
// some tens of gigabytes.
#define LONGEST_EXIT_MS 2000
// The same for a usual process, when the wait began only after its last instruction.
#define USUAL_EXIT_MS 50

// A child of fork finds it in its copy of the thread.
THREAD_FIELD(struct wake, creator_of);

static void note_thread_creator(UNUSED struct thread *creator, struct thread *child,
                                UNUSED struct hook *hook)
{
    *creator_of(child) = wake_now();
}
ON(before_thread_create, note_thread_creator, IN_EVERY_SESSION);

static void note_fork(void)
{
    if (thread_recorded())
        *creator_of(this_thread) = wake_now();
}
ON(before_fork, note_fork, IN_EVERY_SESSION);

// A child of vfork or posix_spawn is still its creator here, and is first recorded after the exec.
static void stamp_exec(void)
{
    if (in_vfork_child())
        stamp_now(key_of(KEY_CREATION, (uint64_t)SYS(getpid)));
    stamp_now(key_of(KEY_LAST_EXIT, 0));
}
ON(before_exec, stamp_exec, IN_EVERY_SESSION);

static struct wake take_spawner(void)
{
    uint64_t key = key_of(KEY_CREATION, (uint64_t)agent.session->pid);
    struct stamp stamp = stamp_find(key);
    // Used up, or another exec would start the process again.
    stamp_write(key, stamp.wake, true);
    return stamp.detail ? (struct wake){0} : stamp.wake;
}

static void report_start(struct thread *thread)
{
    struct wait_report start = {.kind = WAIT_START, .wake = *creator_of(thread)};
    *creator_of(thread) = (struct wake){0};
    if (thread->serial == 1) {
        // Until it exits, the stamp only says who it is: it may be killed.
        stamp_write(key_of(KEY_EXIT, (uint64_t)agent.session->pid),
                    (struct wake){.thread = wake_now().thread, .ticks = 0}, 0);
        start.wake = start.wake.thread ? start.wake : take_spawner();
    }
    start.start_ticks = start.end_ticks = ticks_now();
    if (start.wake.thread)
        wait_record(thread, &start, 0);
}
ON(thread_start, report_start, IN_EVERY_SESSION);

static void stamp_exit(void)
{
    struct wake wake = wake_now();
    uint64_t pid = (uint64_t)agent.session->pid;
    stamp_write(key_of(KEY_EXIT, pid), wake, 0);
    stamp_write(key_of(KEY_SIGNAL, (uint64_t)SYS(getppid)), wake, pid);
    stamp_write(key_of(KEY_LAST_EXIT, 0), wake, 0);
}
ON(process_exit, stamp_exit, IN_EVERY_SESSION);

struct wake wake_of_exit(int pid, const struct wait_report *wait)
{
    struct wake wake = stamp_read(key_of(KEY_EXIT, (uint64_t)pid), 0);
    // A program without the agent has a track too.
    if (!wake.thread && agent.session->pid == agent.session->recorded_pid)
        wake.thread = waker_id(pid, pid);
    wake.ticks = wake.ticks ? wake.ticks : wait->end_ticks;
    return wake;
}

static struct stamp exit_during(uint64_t key, const struct wait_report *wait)
{
    uint64_t per_ms = agent.options.ticks_per_ms;
    struct stamp stamp = stamp_find(key);
    bool is_recent = stamp.wake.ticks + USUAL_EXIT_MS * per_ms >= wait->start_ticks &&
                     stamp.wake.ticks + LONGEST_EXIT_MS * per_ms >= wait->end_ticks;
    return is_recent ? stamp : (struct stamp){0};
}

void wait_explain_signal(struct wait_report *wait)
{
    struct stamp exit = exit_during(key_of(KEY_SIGNAL, (uint64_t)agent.session->pid), wait);
    if (!exit.wake.thread)
        return;
    wait->kind = WAIT_CHILD;
    wait->object = exit.detail;
    wait->wake = exit.wake;
}

struct wake wake_of_last_exit(const struct wait_report *wait)
{
    return exit_during(key_of(KEY_LAST_EXIT, 0), wait).wake;
}

// `child` is the one that the call has found, or 0. Even without a wait, what follows depends on
// it.
static void account_child(struct wait_report *wait, bool may_have_slept, int child, bool only_polls)
{
    if (child > 0 && wait->end_ticks) {
        wait->object = (uint64_t)child;
        wait->wake = wake_of_exit(child, wait);
    } else if (!may_have_slept) {
        return;
    } else if (only_polls || errno != EINTR) {
        wait->kind = WAIT_UNKNOWN;
    }
    blocking_account(wait);
}

static long wait_for_pid(const struct hook *hook, long *words, uint64_t caller)
{
    int unwanted_status = 0;
    if (!words[1])
        words[1] = (long)&unwanted_status;
    struct wait_report wait = {
        .kind = WAIT_CHILD, .object = (uint64_t)MAX((int)words[0], 0), .caller = caller};
    long result;
    bool may_have_slept = blocking_call_timed(hook, words, &wait, &result);
    account_child(&wait, may_have_slept, (int)result, words[2] & WNOHANG);
    if ((int)result > 0)
        faults_report_child((int)result, *(const int *)words[1]);
    return result;
}

HOOK(long, wait4, WORDS, IN_LIBC)
{
    return wait_for_pid(&hook_wait4, (long[]){a, b, c, d, e, f}, CALLER);
}

// Later versions only call wait4.
HOOK(long, waitpid, WORDS, IN_LIBC, .until_glibc = 31)
{
    return wait_for_pid(&hook_waitpid, (long[]){a, b, c, d, e, f}, CALLER);
}

HOOK(long, waitid, WORDS, IN_LIBC)
{
    struct wait_report wait = {
        .kind = WAIT_CHILD, .object = (int)a == P_PID ? (uint32_t)b : 0, .caller = CALLER};
    long result;
    bool may_have_slept =
        blocking_call_timed(&hook_waitid, (const long[]){a, b, c, d, e, f}, &wait, &result);
    int child = (int)result ? 0 : c ? ((const siginfo_t *)c)->si_pid : (int)wait.object;
    account_child(&wait, may_have_slept, child, d & WNOHANG);
    const siginfo_t *info = (const siginfo_t *)c;
    if (child > 0 && info && info->si_code >= CLD_EXITED && info->si_code <= CLD_DUMPED)
        faults_report_child(child, info->si_code == CLD_EXITED ? W_EXITCODE(info->si_status, 0)
                                                               : info->si_status);
    return result;
}
