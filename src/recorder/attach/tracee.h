// Threads of another process under ptrace: stopping them, and calling functions on them.
#pragma once
#include "arch/recorder/stopped_thread.h"
#include "base/buffer.h"
#include "base/error.h"

struct tracee {
    int tid;
    thread_registers registers; // what it goes on with
    uint64_t mask;              // likewise
    struct buffer vector_state; // saved before the first call
};

// Before all else here. The process must have one thread; it keeps SIGCHLD blocked.
void tracer_prepare(void);
// False, with errno set, if it cannot be traced or has ended. EBUSY says that it is stuck in the
// kernel; it then stops when it comes out, unless this process has ended.
bool tracee_stop(struct tracee *tracee, int tid);
// Lets it go on. A system call that the stop broke off is restarted.
void tracee_release(struct tracee *tracee);

static inline uint64_t tracee_pc(const struct tracee *tracee)
{
    return stopped_pc(&tracee->registers);
}

static inline uint64_t tracee_sp(const struct tracee *tracee)
{
    return stopped_sp(&tracee->registers);
}

void tracee_set_pc(struct tracee *tracee, uint64_t pc);
// The system call that it sleeps in, or -1.
long tracee_sleeping_call(const struct tracee *tracee);

struct remote_call {
    uint64_t function;
    uint64_t trap;     // a system call instruction for it to return to
    struct bytes data; // put on the stack
    uint64_t arguments[INJECTED_ARGUMENTS];
    unsigned relative; // a bit for each argument that is an offset into the data
    // If it cannot get that lock, it is abandoned. It must hold nothing else meanwhile.
    bool only_takes_a_lock;
    // Results.
    uint64_t data_address, result;
};

MUST_USE struct error *tracee_call(struct tracee *tracee, struct remote_call *call);
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *data, size_t size);
