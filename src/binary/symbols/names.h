// The names that people know functions by.
#pragma once
#include "binary/elf/elf_image.h"

// Demangles, and drops symbol versions and the suffixes that compilers give to clones and cold
// parts.
char *name_readable(const char *symbol);
// The same without parameter types.
char *name_without_parameters(const char *symbol);
// For a function without a symbol.
char *name_by_address(const char *module_name, uint64_t start);

// How much of a symbol is the same for all clones of a function, and how much of that is shown.
size_t name_size_without_clone_marks(const char *symbol);
size_t name_size_without_suffixes(const char *symbol);

bool name_is_cold_part(const char *symbol);
// The variable that holds `address`, with the offset into it; or else by its address.
char *name_of_variable(const struct elf_image *image, const char *module_name, uint64_t address);
