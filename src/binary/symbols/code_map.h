// Divides a module's code into ranges, by its unwind tables and its symbols.
#pragma once
#include "base/map.h"
#include "binary/elf/elf_image.h"

struct code_range {
    uint64_t start, end;
    const char *symbol;   // "" if it has none
    uint64_t fde_address; // where to look for its unwind rules; 0 if it has none
    uint8_t symbol_rank;
    bool in_plt;
};

struct code_map {
    const struct elf_image *image;
    VEC(struct code_range) ranges; // sorted, and apart
    number_vec inner_symbols;      // functions that begin inside another's range
    struct map got_symbols;        // by the address of their slot; filled by code_map_read_imports
};

// `debug` may be empty. Both images must outlive the map.
void code_map_read(struct code_map *map, const struct elf_image *image,
                   const struct elf_image *debug);
// Only the functions that begin at these addresses, and their neighbours. They have no names.
void code_map_read_around(struct code_map *map, const struct elf_image *image,
                          const uint64_t *addresses, size_t count);
void code_map_read_imports(struct code_map *map);
void code_map_free(struct code_map *map);

const struct code_range *code_map_find(const struct code_map *map, uint64_t address);
bool code_range_fde(const struct code_map *map, const struct code_range *range, struct fde *fde);

// The symbol that a GOT slot is for, and that a PLT stub leads to; NULL if it is none.
const char *code_map_got_symbol(const struct code_map *map, uint64_t slot);
const char *code_map_plt_symbol(const struct code_map *map, uint64_t stub);
