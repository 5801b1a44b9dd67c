// Runs the call frame instructions of an FDE, giving the rules that hold at an address.
#pragma once
#include "unwind/eh_frame.h"
#include "unwind/registers.h"

enum rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, // saved at CFA + offset
    RULE_IS_OFFSET, // equals CFA + offset
    RULE_REGISTER,  // equals `base` + offset
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
};

struct rule {
    uint8_t kind;
    uint8_t base;
    uint16_t expression_size;
    union {
        int64_t offset;
        const uint8_t *expression;
    };
};

// The CFA is the stack pointer before the call.
struct row {
    struct rule cfa;
    struct rule registers[REGISTER_COUNT];
};

#define CFI_MAX_REMEMBERED 4 // compilers nest one; each costs a row on a signal handler's stack

// Moves forward through one FDE.
struct cfi_walk {
    struct row row;
    uint64_t next_address; // where `row` stops holding
    const struct fde *fde;
    struct cursor program;
    struct row initial, remembered[CFI_MAX_REMEMBERED];
    unsigned remembered_count;
};

void cfi_begin(struct cfi_walk *walk, const struct fde *fde);
// Makes `walk->row` the row of `address`, which may not lie before an earlier one.
MUST_USE bool cfi_advance(struct cfi_walk *walk, uint64_t address);

// Whether the stack is as the call left it, as at a function's first instruction.
static inline bool row_is_frameless(const struct row *row)
{
    return row->cfa.kind == RULE_REGISTER && row->cfa.base == REGISTER_SP &&
           row->cfa.offset == CALL_PUSHED_BYTES;
}
