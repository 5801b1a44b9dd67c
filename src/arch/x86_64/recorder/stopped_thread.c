#include "arch/recorder/stopped_thread.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/ucontext.h>

#define SYSTEM_CALL_BYTES 2
#define DIRECTION_FLAG 0x400u
#define NO_SYSTEM_CALL UINT64_MAX

const int vector_register_set = NT_X86_XSTATE;

// mov $SYS_rt_sigreturn, %rax; syscall
const struct bytes signal_return_code = {
    .data = (const uint8_t[]){0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, .size = 9};
const size_t signal_return_trap_offset = 7;
const size_t signal_frame_pc_offset =
    sizeof(uint64_t) + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]);

uint64_t stopped_pc(const thread_registers *registers)
{
    return registers->rip;
}

uint64_t stopped_sp(const thread_registers *registers)
{
    return registers->rsp;
}

uint64_t stopped_fp(const thread_registers *registers)
{
    return registers->rbp;
}

void stopped_set_pc(thread_registers *registers, uint64_t pc)
{
    registers->rip = pc;
}

uint64_t stopped_leaf_caller(const thread_registers *registers, int tid)
{
    errno = 0;
    long word = ptrace(PTRACE_PEEKDATA, tid, registers->rsp, 0);
    return errno ? 0 : (uint64_t)word;
}

long stopped_system_call(const thread_registers *registers)
{
    return (long)registers->orig_rax;
}

long stopped_system_call_result(const thread_registers *registers)
{
    return (long)registers->rax;
}

void stopped_set_system_call_result(thread_registers *registers, long result)
{
    registers->rax = (uint64_t)result;
}

bool stopped_prepare_call(thread_registers *registers, int tid, const struct injected_call *call)
{
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rdx = call->arguments[2];
    registers->rsp = call->sp - sizeof call->trap;
    registers->rip = call->function;
    registers->rax = 0;
    registers->orig_rax = NO_SYSTEM_CALL;
    registers->eflags &= ~DIRECTION_FLAG;
    return ptrace(PTRACE_POKEDATA, tid, registers->rsp, call->trap) == 0;
}

bool stopped_finish_call(thread_registers *registers, const struct injected_call *call,
                         uint64_t *result)
{
    if (registers->rip != call->trap + SYSTEM_CALL_BYTES || registers->rsp != call->sp)
        return false;
    // The kernel has taken the result in rax for the number of a system call.
    *result = registers->orig_rax;
    registers->orig_rax = NO_SYSTEM_CALL;
    return true;
}
