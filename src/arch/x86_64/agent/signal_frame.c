// The frame is a return address, the context, the details, and the vector registers, which reach
// to the top of an alternate stack.
#include "arch/agent/signal_frame.h"

#include <string.h>

#include "arch/cpu.h"

#define SIGNAL_FRAME_ALIGNMENT 64 // for XRSTOR
#define RESUME_FLAG (1 << 16)

uintptr_t signal_interrupted_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

static bool is_at_page_start(greg_t address)
{
    return (uint64_t)address % CPU_MIN_PAGE_BYTES < CPU_CACHE_LINE_BYTES;
}

// The processor sets the resume flag when an instruction faults, but also when it interrupts a
// `rep movs` or `rep stos`. One of those that has faulted stands at the start of a page.
bool signal_follows_page_fault(const ucontext_t *context, signal_code_reader *read)
{
    enum {
        REP = 0xf3,
        REX_MASK = 0xf0,
        REX = 0x40,
        FIRST_STRING = 0xa4,
        LAST_MOVS = 0xa5,
        LAST_STRING = 0xaf
    };
    const greg_t *registers = context->uc_mcontext.gregs;
    if (!(registers[REG_EFL] & RESUME_FLAG))
        return false;
    uint8_t code[3];
    if (is_at_page_start(registers[REG_RDI]) ||
        !read(code, (uint64_t)registers[REG_RIP], sizeof code))
        return true;
    uint8_t operation = (code[1] & REX_MASK) == REX ? code[2] : code[1];
    return code[0] != REP || operation < FIRST_STRING || operation > LAST_STRING ||
           (operation <= LAST_MOVS && is_at_page_start(registers[REG_RSI]));
}

bool signal_frame_is_at(uintptr_t entry_sp, const ucontext_t *context)
{
    return (uintptr_t)context == entry_sp + sizeof(void *);
}

intptr_t signal_frame_move(uintptr_t entry_sp, const ucontext_t *context, uintptr_t new_top)
{
    uintptr_t top = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    uintptr_t distance = (new_top - top) & -(uintptr_t)SIGNAL_FRAME_ALIGNMENT;
    memcpy((void *)(entry_sp + distance), (const void *)entry_sp, top - entry_sp);
    ucontext_t *moved = (ucontext_t *)((uintptr_t)context + distance);
    if (moved->uc_mcontext.fpregs)
        moved->uc_mcontext.fpregs = (void *)((uintptr_t)moved->uc_mcontext.fpregs + distance);
    return (intptr_t)distance;
}
