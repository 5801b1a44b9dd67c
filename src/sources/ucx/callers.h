// Tells the program's own use of UCX from that of MPI and its kin. Where only those use it, UCX is
// not even hooked, so that it costs them nothing.
#pragma once
#include "agent/patching/modules.h"

enum ucx_caller {
    CALLER_PROGRAM,
    CALLER_RUNTIME, // MPI, OpenSHMEM or NCCL
    CALLER_UCX,
    CALLER_AGENT, // a hooked function has ended in a jump to this one
};

enum ucx_caller ucx_caller_at(uint64_t address);

// These two only while modules are being loaded.
bool module_calls_ucx(const struct module *module);
bool only_runtimes_call_ucx(void);
