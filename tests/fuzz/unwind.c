// Walks a made-up stack by the input, which is a module's .eh_frame_hdr and .eh_frame.
#include "unwind/unwind.h"

#include "bare/hash.h"
#include "fuzz.h"

#define TABLES_ADDRESS 0x400000
#define STACK_ADDRESS 0x7000000
#define MOST_STARTS 16

static struct unwind_module module;
static uint64_t starts[MOST_STARTS];

static const struct unwind_module *module_at(UNUSED struct unwind_target *target, uint64_t pc)
{
    return pc % 61 ? &module : NULL;
}

// The stack holds addresses of its own and of the functions.
static bool read_word(UNUSED struct unwind_target *target, uint64_t address, uint64_t *word)
{
    uint64_t chance = hash_word(address);
    *word = chance % 4 ? starts[chance / 4 % MOST_STARTS] + chance % 23 : address + 32;
    return address - STACK_ADDRESS < 64 * KIB;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct unwind_cache cache;
    memset(&cache, 0, sizeof cache);
    memset(starts, 0, sizeof starts);
    module = (struct unwind_module){{{data, size}, TABLES_ADDRESS, TABLES_ADDRESS}};
    struct fde fde;
    size_t count = 0;
    for (uint64_t at = eh_frame_start(&module.tables);
         count < MOST_STARTS && eh_frame_next(&module.tables, &at, &fde);)
        starts[count++] = fde.start + (fde.end - fde.start) / 2;
    for (size_t i = 0; i < count; i++) {
        struct registers registers = {.value = {[REGISTER_PC] = starts[i],
                                                [REGISTER_SP] = STACK_ADDRESS,
                                                [REGISTER_FP] = STACK_ADDRESS + 64},
                                      .known = (1u << REGISTER_COUNT) - 1};
        uint64_t addresses[64];
        if (unwind_stack(&(struct unwind_target){module_at, read_word, &cache}, &registers,
                         addresses, COUNT_OF(addresses))
                .count > COUNT_OF(addresses))
            abort();
    }
    return 0;
}
