#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "bare/cpu_x86_64.h"
#include "recorder/tracee.h"

#define VECTOR_STATE_MAX_BYTES (64 * KIB)
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define SYSTEM_CALL_BYTES 2
#define DIRECTION_FLAG 0x400u
// The kernel's own results for "restart this call", which programs never see.
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_LAST = 516 };

const struct bytes signal_return_code = {
    (const uint8_t[]){0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9};

// Gives the status of its next stop, or 0 if it has ended.
static int next_stop(int tid)
{
    int status = 0;
    while (waitpid(tid, &status, __WALL) < 0 && errno == EINTR) {
    }
    errno = ESRCH;
    return WIFSTOPPED(status) ? status : 0;
}

// Signals that come first are the program's own, and are delivered.
static bool await_interruption(int tid)
{
    for (int status; (status = next_stop(tid));) {
        if (status >> 16 == PTRACE_EVENT_STOP)
            return true;
        // Any stop uses up the request.
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        ptrace(PTRACE_CONT, tid, 0, WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status));
    }
    return false;
}

bool tracee_stop(struct tracee *tracee, int tid)
{
    *tracee = (struct tracee){.tid = tid};
    return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) == 0 &&
           ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && await_interruption(tid) &&
           ptrace(PTRACE_GETREGS, tid, 0, &tracee->registers) == 0 &&
           ptrace(PTRACE_GETSIGMASK, tid, sizeof tracee->mask, &tracee->mask) == 0;
}

long tracee_sleeping_call(const struct tracee *tracee)
{
    long error = -(long)tracee->registers.rax;
    return error == EINTR || (error >= RESTART_FIRST && error <= RESTART_LAST)
               ? (long)tracee->registers.orig_rax
               : -1;
}

void tracee_set_pc(struct tracee *tracee, uint64_t pc)
{
    tracee->registers.rip = pc;
}

void tracee_release(struct tracee *tracee)
{
    int tid = tracee->tid;
    if (tracee->vector_state.count) {
        ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE,
               &(struct iovec){tracee->vector_state.items, tracee->vector_state.count});
        ptrace(PTRACE_SETSIGMASK, tid, sizeof tracee->mask, &tracee->mask);
    }
    // A few calls, such as epoll_wait, fail after any stop.
    if (tracee_sleeping_call(tracee) >= 0 && (long)tracee->registers.rax == -EINTR)
        tracee->registers.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGS, tid, 0, &tracee->registers);
    ptrace(PTRACE_DETACH, tid, 0, 0);
    buffer_free(&tracee->vector_state);
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size)
{
    // Unlike process_vm_writev, this makes a stack grow.
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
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
    if (ptrace(PTRACE_GETREGSET, tracee->tid, NT_X86_XSTATE, &state) < 0)
        return false;
    tracee->vector_state.count = state.iov_len;
    return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all, &all) == 0;
}

// Returning into a system call, rather than a fault, leaves the program's signal actions alone.
static struct error *run_to_trap(const struct tracee *tracee, struct remote_call *call,
                                 uint64_t final_sp)
{
    struct user_regs_struct now;
    for (int status;
         ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0) == 0 && (status = next_stop(tracee->tid));) {
        if (WSTOPSIG(status) != SYSTEM_CALL_STOP && !(status >> 16) && WSTOPSIG(status) != SIGSTOP)
            return error_new("thread %d got signal %d while it was starting kymo's agent",
                             tracee->tid, WSTOPSIG(status));
        if (ptrace(PTRACE_GETREGS, tracee->tid, 0, &now) < 0 ||
            now.rip != call->trap + SYSTEM_CALL_BYTES || now.rsp != final_sp)
            continue;
        call->result = now.orig_rax;
        now.orig_rax = UINT64_MAX;
        // The kernel restarts system calls only on leaving the kind of stop that it was first found
        // in.
        if (ptrace(PTRACE_SETREGS, tracee->tid, 0, &now) == 0 &&
            ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0 &&
            ptrace(PTRACE_CONT, tracee->tid, 0, 0) == 0 && await_interruption(tracee->tid))
            return NULL;
    }
    return error_new("thread %d ended while kymo was attaching", tracee->tid);
}

struct error *tracee_call(struct tracee *tracee, struct remote_call *call)
{
    struct user_regs_struct registers = tracee->registers;
    call->data_address =
        ALIGN_DOWN(registers.rsp - CPU_RED_ZONE_BYTES - ALIGN_UP(call->data.size, 8), 16);
    unsigned long long *arguments[] = {&registers.rdi, &registers.rsi, &registers.rdx};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        *arguments[i] = call->arguments[i] + (call->relative >> i & 1 ? call->data_address : 0);
    registers.rsp = call->data_address - sizeof call->trap;
    registers.rip = call->function;
    registers.rax = 0;
    registers.orig_rax = UINT64_MAX;
    registers.eflags &= ~DIRECTION_FLAG;
    if ((!tracee->vector_state.count && !save_state(tracee)) ||
        !tracee_write(tracee, call->data_address, call->data.data, call->data.size) ||
        !tracee_write(tracee, registers.rsp, &call->trap, sizeof call->trap) ||
        ptrace(PTRACE_SETREGS, tracee->tid, 0, &registers) < 0)
        return error_errno("cannot call into thread %d", tracee->tid);
    return run_to_trap(tracee, call, call->data_address);
}
