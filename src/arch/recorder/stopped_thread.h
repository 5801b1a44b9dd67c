// The registers of a thread that ptrace has stopped, and the code and frames of signal handlers.
#pragma once
#include <sys/user.h>

#include "bare/cursor.h"

typedef struct user_regs_struct thread_registers;

// The register set, for PTRACE_GETREGSET, with all else that a call may change.
extern const int vector_register_set;

uint64_t stopped_pc(const thread_registers *registers);
uint64_t stopped_sp(const thread_registers *registers);
uint64_t stopped_fp(const thread_registers *registers);
void stopped_set_pc(thread_registers *registers, uint64_t pc);
// Where it will return to, if it is in a function that has no frame. 0 if that cannot be read.
uint64_t stopped_leaf_caller(const thread_registers *registers, int tid);

// Of the system call that the stop has interrupted; the number is -1 if there is none.
long stopped_system_call(const thread_registers *registers);
long stopped_system_call_result(const thread_registers *registers);
void stopped_set_system_call_result(thread_registers *registers, long result);

#define INJECTED_ARGUMENTS 3

// A call that a stopped thread is made to do. It returns into `trap`, a system call instruction.
struct injected_call {
    uint64_t function, trap;
    uint64_t sp; // before the call, aligned
    uint64_t arguments[INJECTED_ARGUMENTS];
};

// False, with errno set, if the stack cannot be written.
bool stopped_prepare_call(thread_registers *registers, int tid, const struct injected_call *call);
// At a system call stop: whether the call has returned. If so, gives its result, and changes the
// registers so that the kernel skips the trap.
bool stopped_finish_call(thread_registers *registers, const struct injected_call *call,
                         uint64_t *result);

// The code that returns from a signal handler, and the offset of its system call instruction.
extern const struct bytes signal_return_code;
extern const size_t signal_return_trap_offset;
// From a signal frame's return address to the interrupted program counter.
extern const size_t signal_frame_pc_offset;
