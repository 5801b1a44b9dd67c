#include "recorder/symbols/operators.h"

#include "bare/hash.h"
#include "bare/text.h"
#include "base/map.h"

#define NAMESPACE "aten::"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// Each is the member `function` of a class in `scope`, as mangled.
static const struct entry_kind {
    const char *scope, *function;
    bool is_operator;
} entry_kinds[] = {
    {.scope = "_ZN2at4_ops", .function = "4callE", .is_operator = true},
    {.scope = "_ZN5torch8autograd9generated", .function = "5applyEOSt6vector"},
    {.scope = "_ZN5torch8autograd", .function = "5applyEOSt6vector"},
};

struct entry {
    uint64_t start, end;
    const char *class_name;
    size_t class_name_size;
    bool is_operator;
};

struct operators {
    VEC(struct entry) entries;
    struct map names; // by hash, without the namespace
};

bool module_is_of_torch(const char *file_name)
{
    return text_after(file_name, "libtorch_") || text_after(file_name, "libc10.") ||
           text_after(file_name, "libc10_");
}

bool module_is_openmp(const char *file_name)
{
    return text_after(file_name, "libgomp") || text_after(file_name, "libomp") ||
           text_after(file_name, "libiomp");
}

static void add_entry(struct operators *operators, const Elf64_Sym *symbol, const char *name)
{
    for (const struct entry_kind *kind = entry_kinds; kind < entry_kinds + COUNT_OF(entry_kinds);
         kind++) {
        const char *length = text_after(name, kind->scope);
        char *class_name;
        size_t size = length ? strtoul(length, &class_name, 10) : 0;
        if (size && size < strlen(class_name) && text_after(class_name + size, kind->function))
            VEC_PUSH(operators->entries, {.start = symbol->st_value,
                                          .end = symbol->st_value + symbol->st_size,
                                          .class_name = class_name,
                                          .class_name_size = size,
                                          .is_operator = kind->is_operator});
    }
}

static void read_names(struct operators *operators, struct bytes constants)
{
    const char *at = (const char *)constants.data, *end = at + constants.size;
    while (constants.size && (at = memmem(at, (size_t)(end - at), NAMESPACE, strlen(NAMESPACE)))) {
        const char *name = at += strlen(NAMESPACE);
        while (at < end && *at && strchr(NAME_LETTERS, *at))
            at++;
        map_put(&operators->names, hash_bytes(name, (size_t)(at - name)), true);
    }
}

struct operators *operators_read(const struct elf_image *image)
{
    struct operators *operators = NEW(struct operators);
    const Elf64_Shdr *section = elf_section_of_type(image, SHT_DYNSYM),
                     *constants = elf_section(image, ".rodata");
    if (!section || section->sh_link >= image->sections.count)
        return operators;
    struct bytes table = elf_section_bytes(image, section),
                 strings = elf_section_bytes(image, &image->sections.items[section->sh_link]);
    Elf64_Sym symbol;
    for (size_t i = 0; ELF_ITEM(table, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF)
            add_entry(operators, &symbol, elf_string(strings, symbol.st_name));
    VEC_SORT(operators->entries, number_order);
    if (operators->entries.count && constants)
        read_names(operators, elf_section_bytes(image, constants));
    return operators;
}

void operators_free(struct operators *operators)
{
    if (!operators)
        return;
    VEC_FREE(operators->entries);
    map_free(&operators->names);
    free(operators);
}

// The class of `aten::sum.dim_IntList` is `sum_dim_IntList`. Only the names that the library
// registers tell where the overload begins.
static size_t size_without_overload(const struct operators *operators, const struct entry *entry)
{
    for (size_t size = entry->class_name_size; size; size--)
        if ((size == entry->class_name_size || entry->class_name[size] == '_') &&
            map_get(&operators->names, hash_bytes(entry->class_name, size)))
            return size;
    return entry->class_name_size;
}

char *operator_name_at(const struct operators *operators, uint64_t address)
{
    size_t rank = VEC_RANK(operators->entries, start, address);
    const struct entry *entry = rank ? &operators->entries.items[rank - 1] : NULL;
    if (!entry || address >= entry->end)
        return NULL;
    return entry->is_operator
               ? text_format(NAMESPACE "%.*s", (int)size_without_overload(operators, entry),
                             entry->class_name)
               : text_copy_part(entry->class_name, entry->class_name_size);
}
