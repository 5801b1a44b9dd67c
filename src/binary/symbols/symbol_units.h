// Tells functions of one name apart without DWARF, by the files that a symbol table lists before
// their static symbols.
#pragma once
#include "base/map.h"
#include "base/string_table.h"
#include "binary/elf/elf_image.h"

struct symbol_units {
    struct strings names;
    struct map by_address;
};

void symbol_units_read(struct symbol_units *units, const struct elf_image *image);
void symbol_units_free(struct symbol_units *units);

// For the function, clone or cold part that begins at `address`: "a.c", "a.c #2", "global" or
// Rust's "h1f2e3d4c". NULL if no other function has its name.
const char *symbol_unit_at(const struct symbol_units *units, uint64_t address);
