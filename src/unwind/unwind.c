#include "unwind/unwind.h"

#include "bare/hash.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"

enum step { STEP_CALLER, STEP_INTERRUPTED, STEP_OUTERMOST, STEP_FAILED };

// Nearly every row packs into one word: the CFA as a register and an offset, and for each
// preserved register the stack slot below the CFA that holds it, or 0.
enum { BASE_BITS = 4, OFFSET_BITS = 24, SLOT_BITS = 6, SLOTS_SHIFT = BASE_BITS + OFFSET_BITS };
#define PACKED_NONE UINT64_C(0)
#define PACKED_OUTERMOST UINT64_MAX

#define MAX_FRAME_BYTES MIB // a frame pointer further away than this is junk

static const uint8_t preserved[] = {REGISTERS_PRESERVED};

static uint64_t row_pack(const struct row *row)
{
    const struct rule *return_address = &row->registers[REGISTER_PC];
    if (return_address->kind == RULE_UNDEFINED)
        return PACKED_OUTERMOST;
    if (row->cfa.kind != RULE_REGISTER || row->cfa.base >> BASE_BITS || row->cfa.offset <= 0 ||
        row->cfa.offset >= (1 << OFFSET_BITS) - 1 || return_address->kind != RULE_AT_OFFSET ||
        return_address->offset != -8 || row->registers[REGISTER_SP].kind != RULE_SAME)
        return PACKED_NONE;

    uint64_t packed = row->cfa.base | (uint64_t)row->cfa.offset << BASE_BITS;
    for (size_t i = 0; i < COUNT_OF(preserved); i++) {
        const struct rule *rule = &row->registers[preserved[i]];
        if (rule->kind == RULE_SAME)
            continue;
        if (rule->kind != RULE_AT_OFFSET || rule->offset >= 0 || rule->offset % 8 ||
            rule->offset <= -8 * (INT64_C(1) << SLOT_BITS))
            return PACKED_NONE;
        packed |= (uint64_t)(-rule->offset / 8) << (SLOTS_SHIFT + i * SLOT_BITS);
    }
    return packed;
}

static ALWAYS_INLINE void mark_saved(struct registers *registers, unsigned number, uint64_t address)
{
    registers->value[number] = address;
    registers->known |= 1u << number;
    registers->on_stack |= 1u << number;
}

static ALWAYS_INLINE enum step return_to(struct unwind_target *target, struct registers *registers,
                                         uint64_t cfa)
{
    if (cfa <= registers->value[REGISTER_SP] ||
        !target_read(target, cfa - 8, &registers->value[REGISTER_PC]))
        return STEP_FAILED;
    registers->value[REGISTER_SP] = cfa;
    registers->known &= REGISTERS_PRESERVED_MASK | 1u << REGISTER_SP | 1u << REGISTER_PC;
    return STEP_CALLER;
}

static ALWAYS_INLINE enum step step_packed(struct unwind_target *target,
                                           struct registers *registers, uint64_t packed)
{
    uint64_t cfa;
    if (packed == PACKED_OUTERMOST)
        return STEP_OUTERMOST;
    if (!target_register(target, registers, packed & ((1 << BASE_BITS) - 1), &cfa))
        return STEP_FAILED;
    cfa += packed >> BASE_BITS & ((1 << OFFSET_BITS) - 1);
    packed >>= SLOTS_SHIFT;
    for (size_t i = 0; packed; i++, packed >>= SLOT_BITS)
        if (packed & ((1 << SLOT_BITS) - 1))
            mark_saved(registers, preserved[i], cfa - 8 * (packed & ((1 << SLOT_BITS) - 1)));
    return return_to(target, registers, cfa);
}

// The rule's value, or for the AT kinds its address.
static bool rule_evaluate(const struct rule *rule, struct unwind_target *target,
                          const struct registers *registers, const uint64_t *cfa, uint64_t *result)
{
    switch (rule->kind) {
    case RULE_AT_OFFSET:
    case RULE_IS_OFFSET:
        *result = (cfa ? *cfa : 0) + (uint64_t)rule->offset;
        return cfa;
    case RULE_REGISTER:
        if (!target_register(target, registers, rule->base, result))
            return false;
        *result += (uint64_t)rule->offset;
        return true;
    case RULE_AT_EXPRESSION:
    case RULE_IS_EXPRESSION:
        return expression_evaluate((struct bytes){rule->expression, rule->expression_size}, target,
                                   registers, cfa, result);
    default:
        return false;
    }
}

static bool step_row(struct unwind_target *target, struct registers *registers,
                     const struct row *row)
{
    uint64_t cfa;
    if (!rule_evaluate(&row->cfa, target, registers, NULL, &cfa))
        return false;
    struct registers caller = *registers;
    caller.value[REGISTER_SP] = cfa;
    caller.known = (caller.known & REGISTERS_PRESERVED_MASK) | 1u << REGISTER_SP;
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        const struct rule *rule = &row->registers[i];
        if (rule->kind == RULE_SAME)
            continue;
        caller.known &= ~(1u << i);
        caller.on_stack &= ~(1u << i);
        if (!rule_evaluate(rule, target, registers, &cfa, &caller.value[i]))
            continue;
        caller.known |= 1u << i;
        if (rule->kind == RULE_AT_OFFSET || rule->kind == RULE_AT_EXPRESSION)
            caller.on_stack |= 1u << i;
    }

    uint64_t pc, sp;
    if (!target_register(target, &caller, REGISTER_PC, &pc) ||
        !target_register(target, &caller, REGISTER_SP, &sp))
        return false;
    caller.value[REGISTER_PC] = pc;
    caller.value[REGISTER_SP] = sp;
    caller.on_stack &= ~(1u << REGISTER_PC | 1u << REGISTER_SP);
    *registers = caller;
    return true;
}

static enum step step_without_rules(struct unwind_target *target, struct registers *registers)
{
    uint64_t sp = registers->value[REGISTER_SP], frame;
    if (target->initial_sp && sp + 16 >= target->initial_sp && sp <= target->initial_sp + 16)
        return STEP_OUTERMOST;
    if (!target_register(target, registers, REGISTER_FP, &frame) || frame < sp ||
        frame - sp > MAX_FRAME_BYTES || frame % 8)
        return STEP_FAILED;
    registers->known &= ~REGISTERS_PRESERVED_MASK;
    mark_saved(registers, REGISTER_FP, frame);
    return return_to(target, registers, frame + 16);
}

static size_t cache_index(const struct unwind_cache *cache, uint64_t address)
{
    return hash_word(address) % COUNT_OF(cache->entries);
}

static NOINLINE enum step step_uncached(struct unwind_target *target, struct registers *registers,
                                        uint64_t *address, bool *in_probe)
{
    const struct unwind_module *module = target->module_at(target, *address);
    const struct plan_place *place =
        module && module->plan ? plan_place_at(module->plan, *address - module->code_address)
                               : NULL;
    if (place) {
        *address = module->bias + place->address;
        *in_probe |= place->in_probe;
        registers->value[REGISTER_SP] += place->stack_bytes;
    }

    struct fde fde;
    if (!module || !eh_frame_find(&module->tables, *address, &fde))
        return step_without_rules(target, registers);
    struct cfi_walk walk;
    cfi_begin(&walk, &fde);
    if (!cfi_advance(&walk, *address))
        return STEP_FAILED;

    uint64_t packed = fde.is_signal_frame ? PACKED_NONE : row_pack(&walk.row);
    if (packed == PACKED_NONE) {
        if (!step_row(target, registers, &walk.row))
            return STEP_FAILED;
        return fde.is_signal_frame ? STEP_INTERRUPTED : STEP_CALLER;
    }
    size_t index = cache_index(target->cache, *address);
    STORE(target->cache->entries[index].rule, packed);
    STORE(target->cache->entries[index].address_xor_rule, *address ^ packed);
    return step_packed(target, registers, packed);
}

struct unwound unwind_stack(struct unwind_target *target, struct registers *registers,
                            uint64_t *addresses, size_t capacity)
{
    struct unwound result = {0};
    enum step step = STEP_INTERRUPTED;
    while (result.count < capacity) {
        uint64_t *address = &addresses[result.count++];
        *address = registers->value[REGISTER_PC] - (step == STEP_CALLER);

        size_t index = cache_index(target->cache, *address);
        uint64_t packed = LOAD(target->cache->entries[index].rule);
        if (packed && (LOAD(target->cache->entries[index].address_xor_rule) ^ packed) == *address)
            step = step_packed(target, registers, packed);
        else
            step = step_uncached(target, registers, address, &result.in_probe);

        if (step == STEP_FAILED)
            break;
        if (step == STEP_OUTERMOST || !registers->value[REGISTER_PC]) {
            result.complete = true;
            break;
        }
    }
    return result;
}
