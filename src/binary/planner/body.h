// One function's instructions, with all the ways that control reaches each.
#pragma once
#include "arch/binary/decode.h"
#include "arch/frames.h"
#include "binary/planner/code_scan.h"

#define NO_INSN UINT32_MAX

// Values of `frame_bytes`, which is the CFA minus the stack pointer.
#define FRAME_UNKNOWN (-1)
#define FRAME_EMPTY CALL_PUSHED_BYTES // as at the function's entry
#define FRAME_DYNAMIC INT32_MAX       // the CFA is not counted from the stack pointer

// An instruction in its function's control flow.
struct insn {
    struct instruction code;
    const uint8_t *bytes;
    int32_t frame_bytes;
    uint32_t target;       // the instruction that it branches to, or NO_INSN
    uint32_t first_branch; // // the first branch that leads here; `next_branch` chains the rest
    uint32_t next_branch;
    uint64_t table; // the jump table of an indirect jump, if it is known
    bool reachable;
    bool pinned;              // control arrives in a way that cannot be redirected
    bool may_hold_breakpoint; // control must pass its address, even if it moves
    bool immovable;           // its bytes must stay
    bool is_dead_padding;     // padding that never runs
    bool is_outside;          // padding beside the function
};

struct body {
    const struct code_scan *scan;
    uint32_t range;
    VEC(struct insn) insns; // by address
    uint32_t entry;
    id_vec work; // scratch
};

// Reuses the body's memory. The padding before a function is its neighbour's, unless that stays
// unpatched.
void body_read(struct body *body, const struct code_scan *scan, uint32_t range,
               bool takes_padding_before);
void body_free(struct body *body);

// The instruction that begins at `address`, or NO_INSN.
uint32_t body_insn_at(const struct body *body, uint64_t address);
bool body_holds(const struct body *body, uint64_t address);

// The instruction whose bytes directly follow, or NO_INSN.
static inline uint32_t body_adjacent(const struct body *body, uint32_t index)
{
    const struct insn *insn = &body->insns.items[index];
    return index + 1 < body->insns.count && insn[1].code.address == instruction_end(&insn->code)
               ? index + 1
               : NO_INSN;
}

// A call that returns leaves the frame as it was. If the frame is gone after it, it never returns.
static inline bool insn_runs_into_next(const struct insn *insn)
{
    return instruction_goes_on(&insn->code) &&
           (!instruction_is_call(&insn->code) || insn[1].frame_bytes != FRAME_EMPTY ||
            insn->frame_bytes <= FRAME_EMPTY);
}

// Whether the instruction before runs on into this one.
static inline bool body_falls_into(const struct body *body, uint32_t index)
{
    const struct insn *insn = &body->insns.items[index];
    return index && body_adjacent(body, index - 1) == index && insn_runs_into_next(insn - 1) &&
           !insn[-1].is_dead_padding && !insn->is_dead_padding;
}
