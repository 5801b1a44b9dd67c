#include "recorder/attach/tracee.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "arch/cpu.h"
#include "arch/frames.h"
#include "recorder/process/procfs.h"

#define VECTOR_STATE_MAX_BYTES (64 * KIB)
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
// Longer than a sound program holds the locks of malloc and the loader, or waits for one read.
#define PATIENCE_S 3
#define STILL_RUNNING (-1)
// The kernel's own results for "restart this call", which programs never see.
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_LAST = 516 };

static bool get_registers(int tid, thread_registers *registers)
{
    return ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS,
                  &(struct iovec){registers, sizeof *registers}) == 0;
}

static bool set_registers(int tid, thread_registers *registers)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS,
                  &(struct iovec){registers, sizeof *registers}) == 0;
}

// Gives the status of its next stop, 0 if it has ended, or STILL_RUNNING after PATIENCE_S.
static int next_stop(int tid)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int status = 0, found;
    while ((found = waitpid(tid, &status, __WALL | WNOHANG)) == 0)
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_sec = PATIENCE_S}) < 0 &&
            errno == EAGAIN)
            return STILL_RUNNING;
    errno = ESRCH;
    return found > 0 && WIFSTOPPED(status) ? status : 0;
}

static bool sleeps_uninterruptibly(int tid)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    return proc_read_stat(&scratch, tid, tid, &stat) && stat.state == 'D';
}

// Signals that come first are the program's own, and are delivered.
static bool await_interruption(int tid, bool may_give_up)
{
    for (int status; (status = next_stop(tid));) {
        if (status == STILL_RUNNING && may_give_up && sleeps_uninterruptibly(tid)) {
            errno = EBUSY;
            return false;
        }
        if (status == STILL_RUNNING)
            continue;
        if (status >> 16 == PTRACE_EVENT_STOP)
            return true;
        // Any stop uses up the request.
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        ptrace(PTRACE_CONT, tid, 0, WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status));
    }
    return false;
}

void tracer_prepare(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, NULL);
}

bool tracee_stop(struct tracee *tracee, int tid)
{
    *tracee = (struct tracee){.tid = tid};
    return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) == 0 &&
           ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && await_interruption(tid, true) &&
           get_registers(tid, &tracee->registers) &&
           ptrace(PTRACE_GETSIGMASK, tid, sizeof tracee->mask, &tracee->mask) == 0;
}

static bool was_broken_off(const thread_registers *registers)
{
    long error = -stopped_system_call_result(registers);
    return error >= RESTART_FIRST && error <= RESTART_LAST;
}

long tracee_sleeping_call(const struct tracee *tracee)
{
    return stopped_system_call_result(&tracee->registers) == -EINTR ||
                   was_broken_off(&tracee->registers)
               ? stopped_system_call(&tracee->registers)
               : -1;
}

void tracee_set_pc(struct tracee *tracee, uint64_t pc)
{
    stopped_set_pc(&tracee->registers, pc);
}

void tracee_release(struct tracee *tracee)
{
    int tid = tracee->tid;
    if (tracee->vector_state.count) {
        ptrace(PTRACE_SETREGSET, tid, (long)vector_register_set,
               &(struct iovec){tracee->vector_state.items, tracee->vector_state.count});
        ptrace(PTRACE_SETSIGMASK, tid, sizeof tracee->mask, &tracee->mask);
    }
    // A few calls, such as epoll_wait, fail after any stop. But close has let go of its descriptor.
    if (tracee_sleeping_call(tracee) >= 0 && tracee_sleeping_call(tracee) != SYS_close &&
        stopped_system_call_result(&tracee->registers) == -EINTR)
        stopped_set_system_call_result(&tracee->registers, -RESTART_UNLESS_HANDLED);
    set_registers(tid, &tracee->registers);
    ptrace(PTRACE_DETACH, tid, 0, 0);
    buffer_free(&tracee->vector_state);
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size)
{
    // Unlike process_vm_writev, this makes a stack grow.
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = size - done < sizeof word
                            ? (uint64_t)ptrace(PTRACE_PEEKDATA, tracee->tid, address + done, 0)
                            : 0;
        memcpy(&word, (const char *)data + done, MIN(size - done, sizeof word));
        if (ptrace(PTRACE_POKEDATA, tracee->tid, address + done, word) < 0)
            return false;
    }
    return true;
}

static bool save_state(struct tracee *tracee)
{
    struct iovec state = {buffer_room(&tracee->vector_state, VECTOR_STATE_MAX_BYTES),
                          VECTOR_STATE_MAX_BYTES};
    uint64_t all = UINT64_MAX;
    if (ptrace(PTRACE_GETREGSET, tracee->tid, (long)vector_register_set, &state) < 0)
        return false;
    tracee->vector_state.count = state.iov_len;
    return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all, &all) == 0;
}

// The kernel restarts system calls only on leaving the kind of stop that it was first found in.
static bool return_to_first_stop(int tid)
{
    return ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && ptrace(PTRACE_CONT, tid, 0, 0) == 0 &&
           await_interruption(tid, false);
}

// Returning into a system call, rather than a fault, leaves the program's signal actions alone.
static struct error *run_to_trap(const struct tracee *tracee, const struct injected_call *call,
                                 struct remote_call *remote)
{
    int tid = tracee->tid;
    thread_registers now = {0};
    while (ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0) {
        int status;
        bool gives_up = false;
        while ((status = next_stop(tid)) == STILL_RUNNING)
            if (remote->only_takes_a_lock && stopped_system_call(&now) == SYS_futex)
                gives_up = ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0;
        if (!status)
            break;
        if (WSTOPSIG(status) != SYSTEM_CALL_STOP && !(status >> 16) && WSTOPSIG(status) != SIGSTOP)
            return error_new("thread %d got signal %d while it was starting kymo's agent", tid,
                             WSTOPSIG(status));
        if (!get_registers(tid, &now))
            continue;
        // A wait that was woken must go on, or the lock's other waiters would miss that wake-up.
        if (gives_up && stopped_system_call(&now) == SYS_futex && was_broken_off(&now) &&
            return_to_first_stop(tid))
            return error_new("a thread does not let go of a lock that loading kymo's agent needs");
        if (stopped_finish_call(&now, call, &remote->result) && set_registers(tid, &now) &&
            return_to_first_stop(tid))
            return NULL;
    }
    return error_new("thread %d ended while kymo was attaching", tid);
}

struct error *tracee_call(struct tracee *tracee, struct remote_call *call)
{
    thread_registers registers = tracee->registers;
    call->data_address = ALIGN_DOWN(
        tracee_sp(tracee) - CPU_RED_ZONE_BYTES - ALIGN_UP(call->data.size, 8), STACK_ALIGNMENT);
    struct injected_call injected = {
        .function = call->function, .trap = call->trap, .sp = call->data_address};
    for (size_t i = 0; i < INJECTED_ARGUMENTS; i++)
        injected.arguments[i] =
            call->arguments[i] + (call->relative >> i & 1 ? call->data_address : 0);
    if ((!tracee->vector_state.count && !save_state(tracee)) ||
        !tracee_write(tracee, call->data_address, call->data.data, call->data.size) ||
        !stopped_prepare_call(&registers, tracee->tid, &injected) ||
        !set_registers(tracee->tid, &registers))
        return error_errno("cannot call into thread %d", tracee->tid);
    return run_to_trap(tracee, &injected, call);
}
