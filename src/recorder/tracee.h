// Threads of another process under ptrace: stopping them, and calling functions on them.
#pragma once
#include <sys/user.h>

#include "base/buffer.h"
#include "base/error.h"

struct tracee {
    int tid;
    struct user_regs_struct registers; // what it goes on with
    uint64_t mask;                     // likewise
    struct buffer vector_state;        // saved before the first call
};

// False, with errno set, if it cannot be traced or has ended.
bool tracee_stop(struct tracee *tracee, int tid);
// Lets it go on. A system call that the stop broke off is restarted.
void tracee_release(struct tracee *tracee);

static inline uint64_t tracee_pc(const struct tracee *tracee)
{
    return tracee->registers.rip;
}

static inline uint64_t tracee_sp(const struct tracee *tracee)
{
    return tracee->registers.rsp;
}

void tracee_set_pc(struct tracee *tracee, uint64_t pc);
// The system call that it sleeps in, or -1.
long tracee_sleeping_call(const struct tracee *tracee);

struct remote_call {
    uint64_t function;
    uint64_t trap;     // a system call instruction for it to return to
    struct bytes data; // put on the stack
    uint64_t arguments[3];
    unsigned relative; // a bit for each argument that is an offset into the data
    // Results.
    uint64_t data_address, result;
};

MUST_USE struct error *tracee_call(struct tracee *tracee, struct remote_call *call);
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size);

// The code that returns from a signal handler; its last instruction serves as the trap.
extern const struct bytes signal_return_code;
#define SIGNAL_RETURN_TRAP_OFFSET 7
// From a signal frame's return address to the interrupted program counter.
#define SIGNAL_FRAME_PC_OFFSET (sizeof(uint64_t) + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]))
