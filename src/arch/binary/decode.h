// What the planner needs to know of a machine instruction.
#pragma once
#include "bare/cursor.h"

enum flow {
    FLOW_NEXT,
    FLOW_SYSTEM, // // a system call or interrupt: it goes on too, but the kernel sees its address
    FLOW_CALL,
    FLOW_INDIRECT_CALL,
    FLOW_BRANCH,
    FLOW_SHORT_BRANCH, // // conditional, with no form that reaches far
    // These never go on to the next instruction.
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_RETURN,
    FLOW_TRAP,
};

// Just enough to follow a jump's register back to where it was set.
enum effect { EFFECT_OTHER, EFFECT_LOAD, EFFECT_ADDRESS, EFFECT_SUM, EFFECT_TABLE_ENTRY };

#define NO_REGISTER 0xff

struct instruction {
    uint64_t address;
    uint64_t target;       // of the branch, or of the operand, that the displacement leads to
    uint64_t constants[2]; // those large enough to be absolute addresses
    uint8_t length, flow;
    uint8_t displacement_offset, displacement_bytes; // 0 if nothing in it depends on its place
    uint8_t operand_offset, condition;               // for the encoder
    uint8_t effect;
    uint8_t result_register; // for an indirect jump, the one that holds the target
    uint8_t base_register;
    bool is_padding;
    bool is_target_marker; // an indirect branch may land here, as on endbr64 or bti
    bool can_redirect;     // it can get any target in a long jump's reach, and stay in place
};

MUST_USE bool instruction_decode(struct bytes code, uint64_t address,
                                 struct instruction *instruction);

// A quick test, without decoding. False only if no instruction of `code`, which lies at `address`,
// takes `target` as an address or a constant.
bool code_may_take_address(struct bytes code, uint64_t address, uint64_t target);

// As a disassembler shows it. The caller frees it.
char *instruction_text(struct bytes code, uint64_t address);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}

static inline bool instruction_goes_on(const struct instruction *instruction)
{
    return instruction->flow < FLOW_JUMP;
}

static inline bool instruction_is_branch(const struct instruction *instruction)
{
    return instruction->flow >= FLOW_BRANCH && instruction->flow <= FLOW_JUMP;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}
