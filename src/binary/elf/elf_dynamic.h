// What an ELF file tells the dynamic loader: tags, relocations and exported functions.
#pragma once
#include "base/map.h"
#include "binary/elf/elf_image.h"

struct bytes elf_dynamic_table(const struct elf_image *image);
bool elf_dynamic_find(const struct elf_image *image, int64_t tag, uint64_t *value);
struct bytes elf_dynamic_symbols(const struct elf_image *image);
struct bytes elf_dynamic_strings(const struct elf_image *image);
// "" if it has none.
const char *elf_soname(const struct elf_image *image);
// Whether the loader writes into its code.
bool elf_relocates_code(const struct elf_image *image);

struct relocation {
    uint64_t place;
    uint64_t address;   // in this file, of what is put there; 0 if that is elsewhere
    const char *symbol; // "" if none
    bool fills_got;     // the place is a slot that code calls through
};

void elf_each_relocation(const struct elf_image *image,
                         void (*take)(void *context, const struct relocation *), void *context);

// For each name of a function or a variable, the address of its default version, or 0.
void elf_find_exports(const struct elf_image *image, const char *const *names, size_t count,
                      uint64_t *addresses);
