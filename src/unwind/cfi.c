#include "unwind/cfi.h"

// Names and numbers are those of DWARF 5, section 6.4.2.
enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_GNU_ARGS_SIZE = 0x2e,
    // These three carry an operand in their low six bits.
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

static void set_rule(struct cfi_walk *walk, uint64_t number, struct rule rule)
{
    if (number < REGISTER_COUNT) // vector registers play no part in finding callers
        walk->row.registers[number] = rule;
}

static int64_t read_scaled(const struct cfi_walk *walk, struct cursor *in, bool is_signed)
{
    uint64_t value = is_signed ? (uint64_t)cursor_signed_leb(in) : cursor_varint(in);
    return (int64_t)(value * (uint64_t)walk->fde->data_scale);
}

static uint8_t read_register(struct cursor *in)
{
    uint64_t number = cursor_varint(in);
    return (uint8_t)MIN(number, REGISTER_COUNT);
}

static struct rule read_expression(struct cursor *in, enum rule_kind kind)
{
    struct bytes code = cursor_sized(in);
    if (code.size > UINT16_MAX)
        cursor_fail(in);
    return (struct rule){
        .kind = (uint8_t)kind, .expression_size = (uint16_t)code.size, .expression = code.data};
}

static void change_register(struct cfi_walk *walk, struct cursor *in, uint8_t op, uint64_t number)
{
    struct rule rule = {.kind = RULE_SAME};
    switch (op) {
    case CFA_OFFSET:
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        rule.kind = RULE_AT_OFFSET;
        rule.offset = read_scaled(walk, in, op == CFA_OFFSET_EXTENDED_SF);
        break;
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        rule.kind = RULE_IS_OFFSET;
        rule.offset = read_scaled(walk, in, op == CFA_VAL_OFFSET_SF);
        break;
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        if (number < REGISTER_COUNT)
            rule = walk->initial.registers[number];
        break;
    case CFA_UNDEFINED:
        rule.kind = RULE_UNDEFINED;
        break;
    case CFA_REGISTER:
        rule = (struct rule){.kind = RULE_REGISTER, .base = read_register(in)};
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        rule = read_expression(in, op == CFA_EXPRESSION ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION);
        break;
    case CFA_SAME_VALUE:
        break;
    default:
        cursor_fail(in);
    }
    set_rule(walk, number, rule);
}

// Runs one instruction, and returns how far it moves the address.
static uint64_t step(struct cfi_walk *walk, struct cursor *in)
{
    struct rule *cfa = &walk->row.cfa;
    uint8_t op = cursor_u8(in);
    if (op >= CFA_OFFSET) {
        change_register(walk, in, op & 0xc0, op & 0x3f);
        return 0;
    }
    if (op >= CFA_ADVANCE_LOC)
        return op & 0x3f;

    switch (op) {
    case CFA_NOP:
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        return cursor_fixed(in, (size_t)1 << (op - CFA_ADVANCE_LOC1));
    case CFA_REMEMBER_STATE:
        if (walk->remembered_count < CFI_MAX_REMEMBERED)
            walk->remembered[walk->remembered_count++] = walk->row;
        else
            cursor_fail(in);
        break;
    case CFA_RESTORE_STATE:
        if (walk->remembered_count)
            walk->row = walk->remembered[--walk->remembered_count];
        else
            cursor_fail(in);
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
        *cfa = (struct rule){.kind = RULE_REGISTER, .base = read_register(in)};
        cfa->offset = op == CFA_DEF_CFA ? (int64_t)cursor_varint(in) : read_scaled(walk, in, true);
        break;
    case CFA_DEF_CFA_REGISTER:
        if (cfa->kind != RULE_REGISTER)
            *cfa = (struct rule){.kind = RULE_REGISTER};
        cfa->base = read_register(in);
        break;
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        cfa->kind = RULE_REGISTER;
        cfa->offset =
            op == CFA_DEF_CFA_OFFSET ? (int64_t)cursor_varint(in) : read_scaled(walk, in, true);
        break;
    case CFA_DEF_CFA_EXPRESSION:
        *cfa = read_expression(in, RULE_IS_EXPRESSION);
        break;
    case CFA_GNU_ARGS_SIZE:
        cursor_varint(in);
        break;
    default:
        change_register(walk, in, op, cursor_varint(in));
    }
    return 0;
}

void cfi_begin(struct cfi_walk *walk, const struct fde *fde)
{
    walk->fde = fde;
    walk->remembered_count = 0;
    walk->initial = walk->row = (struct row){0};
    struct cursor in = cursor_over(fde->initial_program);
    while (cursor_left(&in))
        step(walk, &in);
    walk->initial = walk->row;
    walk->next_address = fde->start;
    walk->program = cursor_over(fde->program);
    if (in.failed)
        cursor_fail(&walk->program);
}

bool cfi_advance(struct cfi_walk *walk, uint64_t address)
{
    while (walk->next_address <= address) {
        if (cursor_left(&walk->program))
            walk->next_address += step(walk, &walk->program) * walk->fde->code_scale;
        else
            walk->next_address = UINT64_MAX;
        if (address == UINT64_MAX)
            return false;
    }
    return !walk->program.failed;
}
