#include "binary/names.h"

#include <inttypes.h>
#include <libiberty/demangle.h>

#include "bare/text.h"

// Outlined OpenMP bodies (._omp_fn.N) are not among these: they are worth a row of their own.
static const char *const clone_marks[] = {".cold",  ".isra.",      ".constprop.", ".lto_priv.",
                                          ".llvm.", ".localalias", ".__uniq."};

static char *without_suffixes(const char *symbol)
{
    size_t size = strcspn(symbol, "@");
    for (size_t i = 0; i < COUNT_OF(clone_marks); i++) {
        const char *mark = strstr(symbol, clone_marks[i]);
        if (mark && mark > symbol)
            size = MIN(size, (size_t)(mark - symbol));
    }
    return text_copy_part(symbol, size);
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

static char *demangled(const char *symbol, int options)
{
    char *plain = without_suffixes(symbol);
    bool is_mangled = text_after(plain, "_Z") || text_after(plain, "_R");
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
