// arch/frames.h for x86-64.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_RETURN_ADDRESS = REGISTER_PC,
    REGISTER_COUNT = 17,
};
typedef uint32_t register_mask;
#define PERF_REGISTER_FP 6
#define PERF_REGISTER_SP 7
#define PERF_REGISTER_PC 8

// rbx, rbp and r12 to r15.
#define REGISTERS_PRESERVED 3, 6, 12, 13, 14, 15
#define REGISTERS_PRESERVED_MASK 0xf048u

#define CALL_PUSHED_BYTES 8
#define CALL_MIN_BYTES 2
#define CALL_MAX_BYTES 7
#define STACK_ALIGNMENT 16

static inline void cpu_registers_of_signal(uint64_t *values, const ucontext_t *context)
{
    static const uint8_t places[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    for (int i = 0; i < REGISTER_COUNT; i++)
        values[i] = (uint64_t)context->uc_mcontext.gregs[places[i]];
}

static inline __attribute__((always_inline)) void cpu_registers_here(uint64_t *values)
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
                     : "r"(values)
                     : "rax", "memory");
}

static inline struct call_form cpu_call_ending_at(const uint8_t *end)
{
    enum { CALL_DIRECT = 0xe8, GROUP_5 = 0xff, GROUP_5_CALL = 2, MODRM_CALL_RIP = 0x15 };
    int32_t displacement;
    __builtin_memcpy(&displacement, end - 4, sizeof displacement);
    struct call_form form = {.is_direct = end[-5] == CALL_DIRECT,
                             .is_through_global = end[-6] == GROUP_5 && end[-5] == MODRM_CALL_RIP,
                             .displacement = displacement};
    // The length of the other forms of ff /2 follows from their ModRM and SIB bytes.
    for (int length = CALL_MIN_BYTES; length <= CALL_MAX_BYTES; length++) {
        int modrm = end[1 - length], mode = modrm >> 6, base = modrm & 7;
        if (end[-length] != GROUP_5 || (modrm >> 3 & 7) != GROUP_5_CALL)
            continue;
        bool has_sib = mode != 3 && base == 4;
        base = has_sib && length > 2 ? end[2 - length] & 7 : base;
        int offset_bytes = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        form.is_indirect |= length == 2 + has_sib + offset_bytes && modrm != MODRM_CALL_RIP;
    }
    return form;
}
