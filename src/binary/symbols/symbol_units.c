#include "binary/symbols/symbol_units.h"

#include "bare/text.h"
#include "binary/symbols/names.h"

// Rust's symbols end in "17h", sixteen hexadecimal digits and "E". Demangling leaves that out.
#define RUST_HASH_BYTES 20
#define SHOWN_HASH_BYTES 9

struct function_symbol {
    uint64_t family; // a hash of what is shown of its name
    uint64_t stem;   // a hash of the symbol that it is a clone of, or of its own
    uint64_t address;
    const char *file;      // "" for one that is visible outside its file
    const char *rust_hash; // from its "h" on, or NULL
    uint32_t unit;
    bool is_clone;
};
typedef VEC(struct function_symbol) function_symbol_vec;

static const char *rust_hash_of(const char *symbol, size_t size)
{
    const char *digits = size > RUST_HASH_BYTES && text_after(symbol, "_ZN")
                             ? text_after(symbol + size - RUST_HASH_BYTES, "17h")
                             : NULL;
    return digits && digits + strspn(digits, "0123456789abcdef") == symbol + size - 1 ? digits - 1
                                                                                      : NULL;
}

static function_symbol_vec list_symbols(const struct elf_image *image)
{
    function_symbol_vec symbols = {0};
    const Elf64_Shdr *section = elf_section_of_type(image, SHT_SYMTAB);
    if (!section || section->sh_link >= image->sections.count)
        return symbols;
    struct bytes table = elf_section_bytes(image, section),
                 strings = elf_section_bytes(image, &image->sections.items[section->sh_link]);
    const char *file = "";
    uint32_t unit = 0;
    Elf64_Sym symbol;
    for (size_t i = 0; ELF_ITEM(table, i, &symbol); i++) {
        const char *name = elf_string(strings, symbol.st_name);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE) {
            file = name;
            unit++;
        }
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        size_t size = name_size_without_suffixes(name);
        const char *rust_hash = rust_hash_of(name, size);
        // The hash alone identifies it, however many files have a copy.
        if (rust_hash) {
            VEC_PUSH(symbols, {.family = hash_bytes(name, size - RUST_HASH_BYTES),
                               .stem = hash_bytes(name, size),
                               .address = symbol.st_value,
                               .file = "",
                               .rust_hash = rust_hash});
            continue;
        }
        bool is_static = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL &&
                         ELF64_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT && *file;
        size_t stem_size = name_size_without_clone_marks(name);
        VEC_PUSH(symbols, {.family = hash_bytes(name, size),
                           .stem = hash_bytes(name, stem_size),
                           .address = symbol.st_value,
                           .file = is_static ? file : "",
                           .unit = is_static ? unit : 0,
                           .is_clone = name[stem_size] != '\0'});
    }
    return symbols;
}

static int symbol_order(const void *left, const void *right)
{
    const struct function_symbol *a = left, *b = right;
    if (a->family != b->family)
        return ORDER_OF(a->family, b->family);
    if (a->unit != b->unit)
        return ORDER_OF(a->unit, b->unit);
    return a->stem != b->stem ? ORDER_OF(a->stem, b->stem) : ORDER_OF(a->is_clone, b->is_clone);
}

static uint32_t unit_name(struct symbol_units *units, struct map *uses, const char *file)
{
    uint32_t plain = strings_add(&units->names, *file ? file : "global");
    uint64_t count = map_get(uses, plain) + 1;
    map_put(uses, plain, count);
    SCOPED_MEMORY char *numbered =
        text_format("%s #%zu", strings_text(&units->names, plain), (size_t)count);
    return count > 1 ? strings_add(&units->names, numbered) : plain;
}

// The clones of a global function are static symbols, in a file that lacks the function itself.
static void name_family(struct symbol_units *units, const struct function_symbol *first,
                        size_t count)
{
    SCOPED(map_free) struct map uses = {0}, global_names = {0};
    SCOPED_MEMORY uint32_t *names = NEW_ARRAY(uint32_t, count);
    size_t functions = 0;
    for (size_t i = 0; i < count; i++) {
        const struct function_symbol *symbol = &first[i];
        if (i && symbol->unit == symbol[-1].unit && symbol->stem == symbol[-1].stem)
            names[i] = names[i - 1];
        else if (symbol->is_clone)
            names[i] = (uint32_t)map_get(&global_names, symbol->stem);
        if (!names[i]) {
            SCOPED_MEMORY char *hash =
                symbol->rust_hash ? text_copy_part(symbol->rust_hash, SHOWN_HASH_BYTES) : NULL;
            names[i] = unit_name(units, &uses, hash ? hash : symbol->file);
            functions++;
        }
        if (!symbol->unit)
            map_put(&global_names, symbol->stem, names[i]);
    }
    for (size_t i = 0; i < count && functions > 1; i++)
        map_put(&units->by_address, first[i].address, names[i]);
}

void symbol_units_read(struct symbol_units *units, const struct elf_image *image)
{
    *units = (struct symbol_units){0};
    function_symbol_vec symbols = list_symbols(image);
    VEC_SORT(symbols, symbol_order);
    for (size_t first = 0, end = 0; first < symbols.count; first = end) {
        while (end < symbols.count && symbols.items[end].family == symbols.items[first].family)
            end++;
        if (end - first > 1)
            name_family(units, symbols.items + first, end - first);
    }
    VEC_FREE(symbols);
}

void symbol_units_free(struct symbol_units *units)
{
    strings_free(&units->names);
    map_free(&units->by_address);
}

const char *symbol_unit_at(const struct symbol_units *units, uint64_t address)
{
    uint64_t name = map_get(&units->by_address, address);
    return name ? strings_text(&units->names, name) : NULL;
}
