#include "recorder/python/interpreter_file.h"

#include "bare/text.h"
#include "binary/elf/elf_dynamic.h"

struct file_memory {
    struct python_memory base;
    const struct elf_image *image;
};

static const void *view_file(struct python_memory *memory, uint64_t address, size_t size)
{
    struct bytes bytes = elf_bytes_at(((struct file_memory *)memory)->image, address);
    return bytes.size >= size ? bytes.data : NULL;
}

bool interpreter_file_has_name(const char *name)
{
    const char *version = text_after(name, "python");
    return text_after(name, "libpython3") ||
           (version && !version[strspn(version, "0123456789.dmt")]);
}

static int export_order(const void *left, const void *right)
{
    return ORDER_OF(((const struct export_start *)left)->address,
                    ((const struct export_start *)right)->address);
}

static void list_exports(struct interpreter_file *file, const struct elf_image *image)
{
    struct bytes symbols = elf_dynamic_symbols(image), strings = elf_dynamic_strings(image);
    Elf64_Sym symbol;
    for (size_t i = 0; ELF_ITEM(symbols, i, &symbol); i++) {
        const char *name = elf_string(strings, symbol.st_name);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
            VEC_PUSH(file->exports, {.address = symbol.st_value,
                                     .is_python = text_after(name + (*name == '_'), "Py")});
    }
    VEC_SORT(file->exports, export_order);
}

struct interpreter_file *interpreter_file_read(const struct elf_image *image, const char *name)
{
#define SYMBOL_NAME(symbol) #symbol,
    static const char *const names[] = {PYTHON_SYMBOLS(SYMBOL_NAME) "Py_IsInitialized"};
    uint64_t addresses[COUNT_OF(names)];
    elf_find_exports(image, names, COUNT_OF(names), addresses);
    struct interpreter_file *file = NEW(struct interpreter_file);
    *file = (struct interpreter_file){.has_interpreter = addresses[PYTHON_SYMBOL_COUNT]};
    struct file_memory memory = {.base = {.view = view_file}, .image = image};
    file->is_known =
        file->has_interpreter && python_layout_read(&file->layout, &memory.base, addresses);
    if (file->is_known && !interpreter_file_has_name(name))
        list_exports(file, image);
    return file;
}

void interpreter_file_free(struct interpreter_file *file)
{
    if (file)
        VEC_FREE(file->exports);
    free(file);
}

// A linker keeps the functions of one object file together, so an unnamed one belongs to the same
// side as the export before it. Before the first lie the cold parts, most of which are Python's.
bool interpreter_file_holds(const struct interpreter_file *file, uint64_t address)
{
    size_t rank = VEC_RANK(file->exports, address, address);
    return file->is_known && (!rank || file->exports.items[rank - 1].is_python);
}

struct python_layout interpreter_file_layout(const struct interpreter_file *file, uint64_t bias)
{
    struct python_layout layout = file->layout;
    layout.runtime += bias;
    layout.evaluator += bias;
    layout.debug_offsets += layout.debug_offsets ? bias : 0;
    return layout;
}
