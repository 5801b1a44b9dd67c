// The registers of one frame, as far as they are known.
#pragma once
#include "arch/frames.h"
#include "bare/compiler.h"

// What a callee leaves of its caller's registers.
#define REGISTERS_OF_CALLER \
    (REGISTERS_PRESERVED_MASK | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_PC))

// A register's value is fetched from the stack only when a rule needs it.
struct registers {
    uint64_t value[REGISTER_COUNT];
    register_mask known;
    register_mask on_stack; // for these, `value` is the address where it was saved
};

static inline void registers_from_signal(struct registers *registers, const ucontext_t *context)
{
    cpu_registers_of_signal(registers->value, context);
    registers->known = REGISTER_BIT(REGISTER_COUNT) - 1;
    registers->on_stack = 0;
}

// The caller's frame must stay alive while the registers are used.
static ALWAYS_INLINE void registers_from_here(struct registers *registers)
{
    cpu_registers_here(registers->value);
    registers->known = REGISTERS_OF_CALLER;
    registers->on_stack = 0;
}
