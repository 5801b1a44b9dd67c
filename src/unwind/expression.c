#include "unwind/expression.h"

// Names and numbers are those of DWARF 5, section 2.5.1.
enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DUP = 0x12,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_OR = 0x21,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_SHR = 0x25,
    OP_GE = 0x2a,
    OP_LT = 0x2d,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

struct evaluator {
    struct cursor in;   // its `failed` stands for every error
    uint64_t stack[16]; // the expressions of real unwind rules need three or four
    unsigned depth;
};

static void push(struct evaluator *evaluator, uint64_t value)
{
    if (evaluator->depth < COUNT_OF(evaluator->stack))
        evaluator->stack[evaluator->depth++] = value;
    else
        cursor_fail(&evaluator->in);
}

static uint64_t pop(struct evaluator *evaluator)
{
    if (evaluator->depth)
        return evaluator->stack[--evaluator->depth];
    cursor_fail(&evaluator->in);
    return 0;
}

static uint64_t combine(struct evaluator *evaluator, uint8_t op)
{
    uint64_t right = pop(evaluator), left = pop(evaluator);
    switch (op) {
    case OP_AND:
        return left & right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_SHL:
        return right < 64 ? left << right : 0;
    case OP_SHR:
        return right < 64 ? left >> right : 0;
    case OP_GE:
        return (int64_t)left >= (int64_t)right;
    case OP_LT:
        return (int64_t)left < (int64_t)right;
    default:
        cursor_fail(&evaluator->in);
        return 0;
    }
}

bool expression_evaluate(struct bytes code, struct unwind_target *target,
                         const struct registers *registers, const uint64_t *first, uint64_t *result)
{
    struct evaluator evaluator = {.in = cursor_over(code)};
    struct cursor *in = &evaluator.in;
    if (first)
        push(&evaluator, *first);

    while (cursor_left(in)) {
        uint8_t op = cursor_u8(in);
        uint64_t value = 0;
        if (op >= OP_LIT0 && op <= OP_LIT31) {
            value = op - OP_LIT0;
        } else if (op >= OP_BREG0 && op <= OP_BREG31) {
            if (!target_register(target, registers, op - OP_BREG0, &value))
                return false;
            value += (uint64_t)cursor_signed_leb(in);
        } else if (op >= OP_CONST1U && op <= OP_CONST8S) {
            unsigned size = 1u << (op - OP_CONST1U) / 2;
            value = cursor_fixed(in, size);
            if (op & 1)
                value = (uint64_t)sign_extend(value, 8 * size);
        } else if (op == OP_CONSTU || op == OP_PLUS_UCONST) {
            value = cursor_varint(in) + (op == OP_CONSTU ? 0 : pop(&evaluator));
        } else if (op == OP_CONSTS) {
            value = (uint64_t)cursor_signed_leb(in);
        } else if (op == OP_DEREF) {
            if (!target_read(target, pop(&evaluator), &value))
                return false;
        } else if (op == OP_DUP) {
            value = pop(&evaluator);
            push(&evaluator, value);
        } else if (op == OP_DROP) {
            pop(&evaluator);
            continue;
        } else {
            value = combine(&evaluator, op);
        }
        push(&evaluator, value);
    }
    *result = pop(&evaluator);
    return !in->failed;
}
