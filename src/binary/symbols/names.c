#include "binary/symbols/names.h"

#include <inttypes.h>
#include <libiberty/demangle.h>

#include "bare/text.h"

// Outlined OpenMP bodies (._omp_fn.N) are not among these: they are worth a row of their own.
static const char *const clone_marks[] = {".cold", ".isra.", ".constprop.", ".localalias"};
// These make the symbols of static functions unique across files.
static const char *const unique_marks[] = {".lto_priv.", ".llvm.", ".__uniq."};

static size_t size_before(const char *symbol, size_t size, const char *const *marks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *mark = strstr(symbol, marks[i]);
        if (mark && mark > symbol)
            size = MIN(size, (size_t)(mark - symbol));
    }
    return size;
}

size_t name_size_without_clone_marks(const char *symbol)
{
    size_t size = strcspn(symbol, "@");
    return strchr(symbol, '.') ? size_before(symbol, size, clone_marks, COUNT_OF(clone_marks))
                               : size;
}

size_t name_size_without_suffixes(const char *symbol)
{
    size_t size = name_size_without_clone_marks(symbol), stem = strcspn(symbol, ".");
    if (stem >= size)
        return size;
    size = size_before(symbol, size, unique_marks, COUNT_OF(unique_marks));
    // GCC numbers nested functions and contained procedures: inner.0.
    bool is_numbered =
        stem && stem + 1 < size && stem + 1 + strspn(symbol + stem + 1, "0123456789") == size;
    return is_numbered ? stem : size;
}

// gfortran writes module procedures as __module_MOD_name.
static char *fortran_name(const char *symbol)
{
    const char *module = text_after(symbol, "__"),
               *separator = module ? strstr(module, "_MOD_") : NULL;
    return separator ? text_format("%.*s::%s", (int)(separator - module), module,
                                   separator + strlen("_MOD_"))
                     : NULL;
}

// To spare its stack, the demangler refuses symbols of over 1,024 bytes, which many kernels of
// CUTLASS and PyTorch have. One of this size takes it under a megabyte.
#define MOST_MANGLED_BYTES 4096

static char *demangled(const char *symbol, int options)
{
    char *plain = text_copy_part(symbol, name_size_without_suffixes(symbol));
    bool is_mangled = text_after(plain, "_Z") || text_after(plain, "_R");
    options |= strlen(plain) <= MOST_MANGLED_BYTES ? DMGL_NO_RECURSE_LIMIT : 0;
    char *name =
        is_mangled ? cplus_demangle(plain, options | DMGL_ANSI | DMGL_AUTO) : fortran_name(plain);
    if (!name)
        return plain;
    free(plain);
    return name;
}

char *name_readable(const char *symbol)
{
    return demangled(symbol, DMGL_PARAMS | DMGL_RET_DROP);
}

char *name_without_parameters(const char *symbol)
{
    return demangled(symbol, DMGL_NO_OPTS);
}

char *name_by_address(const char *module_name, uint64_t start)
{
    return text_format("%s+0x%" PRIx64, module_name, start);
}

bool name_is_cold_part(const char *symbol)
{
    return strstr(symbol, ".cold") != NULL;
}

char *name_of_variable(const struct elf_image *image, const char *module_name, uint64_t address)
{
    VEC_EACH (section, image->sections) {
        if ((section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM) ||
            section->sh_link >= image->sections.count)
            continue;
        struct bytes table = elf_section_bytes(image, section),
                     strings = elf_section_bytes(image, &image->sections.items[section->sh_link]);
        Elf64_Sym symbol;
        for (size_t i = 0; ELF_ITEM(table, i, &symbol); i++) {
            uint64_t offset = address - symbol.st_value;
            if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size)
                continue;
            SCOPED_MEMORY char *name = name_readable(elf_string(strings, symbol.st_name));
            return offset ? name_by_address(name, offset) : text_copy(name);
        }
    }
    return name_by_address(module_name, address);
}
