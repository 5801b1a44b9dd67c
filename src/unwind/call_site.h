// Tells a return address from other numbers by the instruction before it.
#pragma once
#include "unwind/target.h"

struct call_site {
    bool is_indirect; // through a register, or memory that a register points to
    uint64_t target;  // of a direct call, or of one through a global variable; else 0
};

// Read backwards, the bytes can be more than one kind of call. All are given.
static inline struct call_site call_site_before(struct unwind_target *target, uint64_t address)
{
    struct call_site site = {0};
    uint64_t words[2];
    if (!target_read(target, ALIGN_DOWN(address, 8) - 8, &words[0]) ||
        !target_read(target, ALIGN_DOWN(address, 8), &words[1]))
        return site;
    struct call_form form = cpu_call_ending_at((const uint8_t *)words + 8 + address % 8);
    uint64_t operand = address + (uint64_t)form.displacement;
    site.is_indirect = form.is_indirect;
    if (form.is_direct)
        site.target = operand;
    if (form.is_through_global && !target_read(target, operand, &site.target))
        site.target = 0;
    return site;
}
