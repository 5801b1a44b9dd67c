// The registers of x86-64 as DWARF numbers them.
#pragma once
#include <sys/ucontext.h>

#include "bare/compiler.h"

enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16, // also the column of the return address
    REGISTER_COUNT = 17,
};

// rbx, rbp and r12 to r15.
#define REGISTERS_PRESERVED 3, 6, 12, 13, 14, 15
#define REGISTERS_PRESERVED_MASK 0xf048u

// A register's value is fetched from the stack only when a rule needs it.
struct registers {
    uint64_t value[REGISTER_COUNT];
    uint32_t known;
    uint32_t on_stack; // for these, `value` is the address where it was saved
};

static inline void registers_from_signal(struct registers *registers, const ucontext_t *context)
{
    static const uint8_t order[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
    registers->known = (1u << REGISTER_COUNT) - 1;
    registers->on_stack = 0;
}

// The caller's frame must stay alive while the registers are used.
static ALWAYS_INLINE void registers_from_here(struct registers *registers)
{
    __asm__ volatile("mov %%rbx, 3*8(%0)\n"
                     "mov %%rbp, 6*8(%0)\n"
                     "mov %%rsp, 7*8(%0)\n"
                     "mov %%r12, 12*8(%0)\n"
                     "mov %%r13, 13*8(%0)\n"
                     "mov %%r14, 14*8(%0)\n"
                     "mov %%r15, 15*8(%0)\n"
                     "lea 0(%%rip), %%rax\n"
                     "mov %%rax, 16*8(%0)\n"
                     :
                     : "r"(registers->value)
                     : "rax", "memory");
    registers->known = REGISTERS_PRESERVED_MASK | 1u << REGISTER_SP | 1u << REGISTER_PC;
    registers->on_stack = 0;
}
