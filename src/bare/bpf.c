#include "bare/bpf.h"

static bool calculate(uint16_t operation, uint32_t *a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        *a += operand;
        return true;
    case BPF_SUB:
        *a -= operand;
        return true;
    case BPF_MUL:
        *a *= operand;
        return true;
    case BPF_DIV:
        *a /= MAX(operand, 1);
        return operand != 0;
    case BPF_AND:
        *a &= operand;
        return true;
    case BPF_OR:
        *a |= operand;
        return true;
    case BPF_XOR:
        *a ^= operand;
        return true;
    case BPF_LSH:
        *a <<= operand % 32;
        return true;
    case BPF_RSH:
        *a >>= operand % 32;
        return true;
    case BPF_NEG:
        *a = -*a;
        return true;
    default:
        return false;
    }
}

static uint32_t jump_distance(const struct sock_filter *jump, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return a == operand ? jump->jt : jump->jf;
    case BPF_JGT:
        return a > operand ? jump->jt : jump->jf;
    case BPF_JGE:
        return a >= operand ? jump->jt : jump->jf;
    case BPF_JSET:
        return a & operand ? jump->jt : jump->jf;
    default:
        return jump->k;
    }
}

static uint32_t load(const struct sock_filter *insn, const uint32_t *scratch,
                     const struct seccomp_data *call)
{
    typedef uint32_t call_word __attribute__((may_alias));
    switch (BPF_MODE(insn->code)) {
    case BPF_ABS:
        return ((const call_word *)call)[insn->k % sizeof *call / sizeof(call_word)];
    case BPF_MEM:
        return scratch[insn->k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof *call;
    default:
        return insn->k;
    }
}

uint32_t bpf_run(const struct sock_filter *program, size_t length, const struct seccomp_data *call)
{
    uint32_t a = 0, x = 0, scratch[BPF_MEMWORDS] = {0};
    for (size_t at = 0; at < length; at++) {
        const struct sock_filter *insn = &program[at];
        uint32_t operand = BPF_SRC(insn->code) == BPF_X ? x : insn->k;
        switch (BPF_CLASS(insn->code)) {
        case BPF_LD:
            a = load(insn, scratch, call);
            break;
        case BPF_LDX:
            x = load(insn, scratch, call);
            break;
        case BPF_ST:
            scratch[insn->k % BPF_MEMWORDS] = a;
            break;
        case BPF_STX:
            scratch[insn->k % BPF_MEMWORDS] = x;
            break;
        case BPF_JMP:
            at += jump_distance(insn, a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(insn->code) == BPF_A ? a : insn->k;
        case BPF_ALU:
            if (!calculate(BPF_OP(insn->code), &a, operand))
                return SECCOMP_RET_KILL_THREAD;
            break;
        default:
            if (BPF_MISCOP(insn->code) == BPF_TAX)
                x = a;
            else
                a = x;
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}
