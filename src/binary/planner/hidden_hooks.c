#include "binary/planner/hidden_hooks.h"

#include "base/map.h"

void hooks_find_hidden(const struct elf_image *image, const struct hook_request *hooks,
                       size_t count, uint64_t *addresses)
{
    SCOPED(map_free) struct map wanted = {0};
    bool initials[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        if (!hooks[i].may_be_hidden || addresses[i])
            continue;
        map_put(&wanted, hash_bytes(hooks[i].name, strlen(hooks[i].name)), i + 1);
        initials[(uint8_t)*hooks[i].name] = true;
    }
    const Elf64_Shdr *table = elf_section_of_type(image, SHT_SYMTAB);
    if (!wanted.count || !table || table->sh_link >= image->sections.count ||
        (!elf_section(image, ".nv_fatbin") && !elf_section(image, ".hip_fatbin")))
        return;
    struct bytes symbols = elf_section_bytes(image, table),
                 strings = elf_section_bytes(image, &image->sections.items[table->sh_link]);
    Elf64_Sym symbol;
    for (size_t index = 0; ELF_ITEM(symbols, index, &symbol); index++) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= strings.size || !initials[strings.data[symbol.st_name]])
            continue;
        const char *name = elf_string(strings, symbol.st_name);
        uint64_t place = map_get(&wanted, hash_bytes(name, strlen(name)));
        if (place && strcmp(hooks[place - 1].name, name) == 0)
            addresses[place - 1] = symbol.st_value;
    }
}
