// Finds the functions of a library that was linked statically, and whose symbols are not exported.
#pragma once
#include "binary/planner/planner.h"

// Fills in the addresses that are still 0, of the hooks that allow it. A full symbol table can take
// long to read, so only modules with code for a GPU are searched.
void hooks_find_hidden(const struct elf_image *image, const struct hook_request *hooks,
                       size_t count, uint64_t *addresses);
