#include "binary/elf/elf_dynamic.h"

#include "arch/abi.h"

// Packed relative relocations; older headers lack the names.
enum { TAG_RELR_SIZE = 35, TAG_RELR = 36, VERSION_HIDDEN = 0x8000 };

struct bytes elf_dynamic_table(const struct elf_image *image)
{
    const Elf64_Phdr *segment = elf_segment(image, PT_DYNAMIC);
    return segment ? elf_file_bytes(image, segment->p_offset, segment->p_filesz)
                   : (struct bytes){0};
}

bool elf_dynamic_find(const struct elf_image *image, int64_t tag, uint64_t *value)
{
    struct bytes table = elf_dynamic_table(image);
    Elf64_Dyn entry;
    for (size_t i = 0; ELF_ITEM(table, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == tag) {
            *value = entry.d_un.d_val;
            return true;
        }
    }
    *value = 0;
    return false;
}

// A table that has no size tag runs to the end of its segment.
static struct bytes table_of(const struct elf_image *image, int64_t address_tag, int64_t size_tag)
{
    uint64_t address, size;
    if (!elf_dynamic_find(image, address_tag, &address))
        return (struct bytes){0};
    struct bytes table = elf_bytes_at(image, address);
    if (size_tag != DT_NULL) {
        elf_dynamic_find(image, size_tag, &size);
        table.size = MIN(table.size, size);
    }
    return table;
}

struct bytes elf_dynamic_strings(const struct elf_image *image)
{
    return table_of(image, DT_STRTAB, DT_STRSZ);
}

// Without section headers, only the hash tables tell how many symbols there are.
static size_t count_hashed_symbols(const struct elf_image *image)
{
    uint32_t count;
    if (ELF_ITEM(table_of(image, DT_HASH, DT_NULL), 1, &count))
        return count;
    struct cursor in = cursor_over(table_of(image, DT_GNU_HASH, DT_NULL));
    uint64_t buckets = cursor_fixed(&in, 4), first = cursor_fixed(&in, 4),
             filter_words = cursor_fixed(&in, 4), last = 0;
    cursor_bytes(&in, 4 + 8 * filter_words);
    while (buckets-- && !in.failed) {
        uint64_t start = cursor_fixed(&in, 4);
        last = MAX(last, start);
    }
    if (last < first)
        return first;
    // The lowest bit ends a chain.
    for (cursor_bytes(&in, 4 * (last - first)); cursor_fixed(&in, 4) % 2 == 0 && !in.failed;)
        last++;
    return last + 1;
}

struct bytes elf_dynamic_symbols(const struct elf_image *image)
{
    const Elf64_Shdr *section = elf_section_of_type(image, SHT_DYNSYM);
    if (section)
        return elf_section_bytes(image, section);
    struct bytes table = table_of(image, DT_SYMTAB, DT_NULL);
    table.size = MIN(table.size, count_hashed_symbols(image) * sizeof(Elf64_Sym));
    return table;
}

const char *elf_soname(const struct elf_image *image)
{
    uint64_t offset;
    return elf_dynamic_find(image, DT_SONAME, &offset)
               ? elf_string(elf_dynamic_strings(image), offset)
               : "";
}

bool elf_relocates_code(const struct elf_image *image)
{
    uint64_t flags;
    return elf_dynamic_find(image, DT_TEXTREL, &flags) ||
           (elf_dynamic_find(image, DT_FLAGS, &flags) && flags & DF_TEXTREL);
}

static void take_packed(const struct elf_image *image, uint64_t place,
                        void (*take)(void *, const struct relocation *), void *context)
{
    struct relocation relocation = {.place = place, .symbol = ""};
    if (ELF_ITEM(elf_bytes_at(image, place), 0, &relocation.address))
        take(context, &relocation);
}

void elf_each_relocation(const struct elf_image *image,
                         void (*take)(void *context, const struct relocation *), void *context)
{
    struct bytes symbols = table_of(image, DT_SYMTAB, DT_NULL),
                 strings = elf_dynamic_strings(image);
    const struct bytes tables[] = {table_of(image, DT_RELA, DT_RELASZ),
                                   table_of(image, DT_JMPREL, DT_PLTRELSZ)};
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        Elf64_Rela entry;
        for (size_t i = 0; ELF_ITEM(tables[table], i, &entry); i++) {
            Elf64_Sym symbol = {0};
            bool has_symbol =
                ELF64_R_SYM(entry.r_info) && ELF_ITEM(symbols, ELF64_R_SYM(entry.r_info), &symbol);
            uint64_t type = ELF64_R_TYPE(entry.r_info);
            take(context, &(struct relocation){
                              .place = entry.r_offset,
                              .address = has_symbol && symbol.st_shndx == SHN_UNDEF
                                             ? 0
                                             : symbol.st_value + (uint64_t)entry.r_addend,
                              .symbol = has_symbol ? elf_string(strings, symbol.st_name) : "",
                              .fills_got = type == ABI_JUMP_SLOT || type == ABI_GLOB_DAT,
                          });
        }
    }

    // An even word is a place; an odd one is a bitmap of the 63 places that follow.
    struct bytes packed = table_of(image, TAG_RELR, TAG_RELR_SIZE);
    uint64_t word, next = 0;
    for (size_t i = 0; ELF_ITEM(packed, i, &word); i++) {
        if (word % 2 == 0) {
            take_packed(image, word, take, context);
            next = word + sizeof word;
            continue;
        }
        for (unsigned bit = 1; bit < 64; bit++, next += sizeof word)
            if (word >> bit & 1)
                take_packed(image, next, take, context);
    }
}

void elf_find_exports(const struct elf_image *image, const char *const *names, size_t count,
                      uint64_t *addresses)
{
    SCOPED(map_free) struct map wanted = {0};
    for (size_t i = 0; i < count; i++) {
        map_put(&wanted, hash_bytes(names[i], strlen(names[i])), 1);
        addresses[i] = 0;
    }
    struct bytes symbols = elf_dynamic_symbols(image);
    struct bytes versions = table_of(image, DT_VERSYM, DT_NULL),
                 strings = elf_dynamic_strings(image);
    Elf64_Sym symbol;
    for (size_t index = 0; count && ELF_ITEM(symbols, index, &symbol); index++) {
        uint16_t version = 0;
        ELF_ITEM(versions, index, &version);
        const char *name = elf_string(strings, symbol.st_name);
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_OBJECT) || symbol.st_shndx == SHN_UNDEF ||
            version & VERSION_HIDDEN || !map_get(&wanted, hash_bytes(name, strlen(name))))
            continue;
        for (size_t i = 0; i < count; i++)
            if (strcmp(names[i], name) == 0)
                addresses[i] = symbol.st_value;
    }
}
