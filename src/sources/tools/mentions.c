#include "sources/tools/mentions.h"

#include "agent/patching/module_image.h"
#include "arch/agent/references.h"

// How far code without unwind rules is searched, around a call and after a jump.
#define AROUND_CALL_BYTES (2 * KIB)
#define AFTER_JUMP_BYTES 128
// Of the parts that a function jumps to. Its cold part is one, and may have many entries.
#define MAX_PARTS 64

struct part {
    uint64_t start, end;
};

struct search {
    const struct module *module;
    const char *texts;
    uint64_t offset_table;
    size_t part_count;
    struct part parts[MAX_PARTS];
};

static bool has_protection(const struct module *module, uint64_t address, int protection)
{
    return module_holds(module, address) &&
           (module_image_protection(module, address) & protection) == protection;
}

// Trampolines hold instructions that were moved out of the function.
static bool is_code(const struct module *module, uint64_t address)
{
    return has_protection(module, address, PROT_READ | PROT_EXEC) ||
           (module->plan && module->identity.code_address &&
            address - module->identity.code_address < plan_count(module->plan, PLAN_CODE));
}

static uint64_t offset_table_of(const struct module *module)
{
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)module->dynamic; entry->d_tag; entry++)
        if (entry->d_tag == DT_PLTGOT) // most loaders relocate it
            return entry->d_un.d_ptr +
                   (module_holds(module, entry->d_un.d_ptr) ? 0 : module->identity.bias);
    return 0;
}

static bool is_sought(const struct search *search, uint64_t address)
{
    if (!has_protection(search->module, address, PROT_READ))
        return false;
    for (const char *text = search->texts; *text; text += text_length(text) + 1)
        if (*(const char *)address == *text &&
            has_protection(search->module, address + text_length(text), PROT_READ) &&
            text_after((const char *)address, text))
            return true;
    return false;
}

static void add_part(struct search *search, uint64_t address, struct part otherwise)
{
    for (size_t i = 0; i < search->part_count; i++)
        if (address >= search->parts[i].start && address < search->parts[i].end)
            return;
    if (search->part_count == MAX_PARTS || !is_code(search->module, address))
        return;
    struct fde fde;
    bool is_known = unwind_module_fde(&search->module->unwind, address, &fde);
    search->parts[search->part_count++] = is_known ? (struct part){fde.start, fde.end} : otherwise;
}

static bool search_part(struct search *search, struct part part, bool follows_jumps)
{
    for (uint64_t at = part.start; at < part.end; at++) {
        if (!is_code(search->module, at - REFERENCE_MARGIN_BYTES) ||
            !is_code(search->module, at + REFERENCE_MARGIN_BYTES))
            continue;
        struct references found = references_at(at, search->offset_table);
        for (size_t i = 0; i < COUNT_OF(found.data); i++)
            if (is_sought(search, found.data[i]))
                return true;
        if (found.jump && follows_jumps)
            add_part(search, found.jump, (struct part){found.jump, found.jump + AFTER_JUMP_BYTES});
    }
    return false;
}

bool function_mentions(uint64_t address, const char *texts)
{
    struct search search = {.module = module_table_find(modules_acquire(), address),
                            .texts = texts};
    if (search.module) {
        search.offset_table = offset_table_of(search.module);
        add_part(&search, address,
                 (struct part){address - AROUND_CALL_BYTES, address + AROUND_CALL_BYTES});
    }
    bool is_found = false;
    for (size_t i = 0; !is_found && i < search.part_count; i++)
        is_found = search_part(&search, search.parts[i], i == 0);
    modules_release();
    return is_found;
}
