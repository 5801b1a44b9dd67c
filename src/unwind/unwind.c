#include "unwind/unwind.h"

#include "bare/hash.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"
#include "unwind/walk.h"

// Nearly every row packs into one word: the CFA as a register and an offset, and for each
// preserved register the stack slot below the CFA that holds it, or 0.
enum { BASE_BITS = 4, OFFSET_BITS = 24, SLOT_BITS = 6, SLOTS_SHIFT = BASE_BITS + OFFSET_BITS };
#define PACKED_SLOTS ((64 - SLOTS_SHIFT) / SLOT_BITS)
#define PACKED_NONE UINT64_C(0)
#define PACKED_OUTERMOST UINT64_MAX

static const uint8_t preserved[] = {REGISTERS_PRESERVED};

static uint64_t row_pack(const struct row *row)
{
    const struct rule *return_address = &row->registers[REGISTER_RETURN_ADDRESS];
    if (return_address->kind == RULE_UNDEFINED)
        return PACKED_OUTERMOST;
    if (row->cfa.kind != RULE_REGISTER || row->cfa.base >> BASE_BITS || row->cfa.offset <= 0 ||
        row->cfa.offset >= (1 << OFFSET_BITS) - 1 || return_address->kind != RULE_AT_OFFSET ||
        return_address->offset != -RETURN_ADDRESS_SLOT_BYTES ||
        row->registers[REGISTER_SP].kind != RULE_SAME)
        return PACKED_NONE;

    uint64_t packed = row->cfa.base | (uint64_t)row->cfa.offset << BASE_BITS;
    for (size_t i = 0; i < COUNT_OF(preserved); i++) {
        const struct rule *rule = &row->registers[preserved[i]];
        if (rule->kind == RULE_SAME)
            continue;
        if (i >= PACKED_SLOTS || rule->kind != RULE_AT_OFFSET || rule->offset >= 0 ||
            rule->offset % 8 || rule->offset <= -8 * (INT64_C(1) << SLOT_BITS))
            return PACKED_NONE;
        packed |= (uint64_t)(-rule->offset / 8) << (SLOTS_SHIFT + i * SLOT_BITS);
    }
    return packed;
}

static ALWAYS_INLINE void mark_saved(struct registers *registers, unsigned number, uint64_t address)
{
    registers->value[number] = address;
    registers->known |= REGISTER_BIT(number);
    registers->on_stack |= REGISTER_BIT(number);
}

static ALWAYS_INLINE enum step return_to(struct unwind_target *target, struct registers *registers,
                                         uint64_t cfa)
{
    if (cfa <= registers->value[REGISTER_SP] ||
        !target_read(target, cfa - RETURN_ADDRESS_SLOT_BYTES, &registers->value[REGISTER_PC]))
        return STEP_FAILED;
    registers->value[REGISTER_SP] = cfa;
    registers->known &= REGISTERS_OF_CALLER;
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
    caller.known = (caller.known & REGISTERS_PRESERVED_MASK) | REGISTER_BIT(REGISTER_SP);
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        const struct rule *rule = &row->registers[i];
        if (rule->kind == RULE_SAME)
            continue;
        caller.known &= ~(REGISTER_BIT(i));
        caller.on_stack &= ~(REGISTER_BIT(i));
        if (!rule_evaluate(rule, target, registers, &cfa, &caller.value[i]))
            continue;
        caller.known |= REGISTER_BIT(i);
        if (rule->kind == RULE_AT_OFFSET || rule->kind == RULE_AT_EXPRESSION)
            caller.on_stack |= REGISTER_BIT(i);
    }

    uint64_t pc, sp;
    if (!target_register(target, &caller, REGISTER_RETURN_ADDRESS, &pc) ||
        !target_register(target, &caller, REGISTER_SP, &sp))
        return false;
    caller.value[REGISTER_PC] = pc;
    caller.value[REGISTER_SP] = sp;
    caller.on_stack &= ~(REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP));
    *registers = caller;
    return true;
}

// The entry code has no rules, and moves the stack pointer only to align it.
static bool is_initial_frame(const struct unwind_target *target, const struct registers *registers)
{
    uint64_t sp = registers->value[REGISTER_SP];
    return target->initial_sp && sp + STACK_ALIGNMENT >= target->initial_sp &&
           sp <= target->initial_sp + STACK_ALIGNMENT;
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
    if (!unwind_module_fde(module, *address, &fde))
        return is_initial_frame(target, registers) ? STEP_OUTERMOST : STEP_NO_RULES;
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

enum step follow_rules(struct walk *walk, struct registers *registers, enum step step)
{
    struct unwind_target *target = walk->target;
    size_t count = walk->result.count;
    while (step <= STEP_INTERRUPTED && count < walk->capacity && registers->value[REGISTER_PC]) {
        if (target->stack_pointers)
            target->stack_pointers[count] = registers->value[REGISTER_SP];
        uint64_t *address = &walk->addresses[count++];
        *address = registers->value[REGISTER_PC] - (step == STEP_CALLER);

        size_t index = cache_index(target->cache, *address);
        uint64_t packed = LOAD(target->cache->entries[index].rule);
        if (packed && (LOAD(target->cache->entries[index].address_xor_rule) ^ packed) == *address)
            step = step_packed(target, registers, packed);
        else
            step = step_uncached(target, registers, address, &walk->result.in_probe);
    }
    walk->result.count = count;
    return step;
}

struct unwound unwind_stack(struct unwind_target *target, struct registers *registers,
                            uint64_t *addresses, size_t capacity)
{
    struct walk walk = {.target = target, .addresses = addresses, .capacity = capacity};
    enum step step = STEP_INTERRUPTED;
    size_t chained_count = 0; // the count of frames when a frame pointer was last followed
    while ((step = follow_rules(&walk, registers, step)) == STEP_NO_RULES &&
           walk.result.count < capacity) {
        uint64_t sp = registers->value[REGISTER_SP], frame;
        if (!target_register(target, registers, REGISTER_FP, &frame))
            frame = 0;
        if (finish_by_search(&walk, sp, frame, walk.result.count == chained_count))
            return walk.result;
        if (!may_be_frame(frame, sp))
            break;
        registers->known &= ~REGISTERS_PRESERVED_MASK;
        mark_saved(registers, REGISTER_FP, frame);
        step = return_to(target, registers, frame + sizeof(struct frame_record));
        chained_count = walk.result.count + 1;
    }
    walk.result.complete =
        step == STEP_OUTERMOST || (step <= STEP_INTERRUPTED && !registers->value[REGISTER_PC]);
    return walk.result;
}
