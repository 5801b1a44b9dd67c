// What the unwinder may know of the thread that it walks: the agent's own, or one seen from
// outside.
#pragma once
#include "unwind/eh_frame.h"
#include "unwind/registers.h"
#include "unwind/rule_table.h"
#include "wire/plan.h"

struct unwind_module {
    struct eh_frame tables;
    uint64_t bias;
    const struct plan *plan; // NULL if it has no trampolines
    uint64_t code_address;
    const struct rule_table *extra_rules; // NULL if `tables` has all
};

static inline bool unwind_module_fde(const struct unwind_module *module, uint64_t pc,
                                     struct fde *fde)
{
    const struct rule_table *extra = module ? LOAD(module->extra_rules) : NULL;
    return module && (eh_frame_find(&module->tables, pc, fde) ||
                      (extra && rule_table_find(extra, module->bias, pc, fde)));
}

// Remembers simple rules by address. Threads and signal handlers share it without a lock: an
// entry that was torn by two writers fails its check. Zero it when a module goes away.
struct unwind_cache {
    struct {
        uint64_t address_xor_rule, rule;
    } entries[8192]; // 128 KiB: room for the return addresses that a large program samples
};

struct unwind_target {
    // The module or trampolines around `pc`, or NULL.
    const struct unwind_module *(*module_at)(struct unwind_target *target, uint64_t pc);
    // Must not fault, whatever the address.
    bool (*read)(struct unwind_target *target, uint64_t address, uint64_t *word);
    struct unwind_cache *cache;
    uint64_t direct_low, direct_high; // this range is known to be readable, and skips `read`
    uint64_t *stack_pointers;         // if set, it gets one for each address that is found
    uint64_t initial_sp;              // of the process, whose first frame has no unwind rules
};

static inline bool target_read(struct unwind_target *target, uint64_t address, uint64_t *word)
{
    if (LIKELY(address >= target->direct_low && address < target->direct_high &&
               target->direct_high - address >= sizeof *word)) {
        // NOLINTNEXTLINE(clang-analyzer-unix.cstring.NullArg): no stack begins at 0
        __builtin_memcpy(word, (const void *)address, sizeof *word);
        return true;
    }
    return target->read(target, address, word);
}

static inline bool target_register(struct unwind_target *target, const struct registers *registers,
                                   uint64_t number, uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->value[number];
    return !(registers->on_stack >> number & 1) || target_read(target, *value, value);
}
